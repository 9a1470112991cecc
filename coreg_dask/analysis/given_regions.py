"""The regions that a user gives as files."""

import os
from collections.abc import Mapping
from typing import Any

from coreg_dask.errors import InputError
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.steps.setup import find_view
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.study import Study


def read_regions(
    study: Study,
    view: str,
    file: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    window: float = 0.0,
) -> RegionSet:
    """Read the regions of a view, for `Stability.regions`.

    Parameters
    ----------
    study : Study
        The study whose features the regions are to hold.
    view : str
        The view's name.
    file : path
        An atlas, a list of gene ranges, or a table of features and regions.
    labels : path, optional
        An atlas's codes and names. By default, a file of the same name beside it.
    window : float
        Widen each gene by so many kilobases on both sides.

    Returns
    -------
    RegionSet
    """
    return given_regions(study.meta, {view: file}, labels and {view: labels}, window)[0]


def given_regions(metas: Mapping[str, ViewMeta], files: Any, labels: Any, window: float) -> list[RegionSet]:
    """`files` maps views to a file or a list of them, and `labels` maps views to their atlas's label file."""
    if not all(isinstance(each or {}, Mapping) for each in (files, labels)):
        raise InputError('Name the view that a file of regions or labels is for, as in regions={"voxels": FILE}.')
    files = {find_view(metas, view): each for view, each in (files or {}).items()}
    labels = {find_view(metas, view): file for view, file in (labels or {}).items()}
    found = []
    for view, each in files.items():
        from coreg_dask.readers.regions import read_region_file

        meta, options = metas[view], {"labels": labels.get(view), "window": window}
        for file in each if isinstance(each, list | tuple) else [each]:
            found.append(read_region_file(file, view, meta.kind, meta.features, meta.geometry, **options))
    if len({(each.view, each.kind) for each in found}) < len(found):
        raise InputError("A view takes one atlas, one list of genes and one table of regions, and got two of a kind.")
    if unused := labels.keys() - {each.view for each in found if each.kind == "atlas"}:
        raise InputError(
            f"`region_labels` names an atlas's regions, and `regions` gives view {min(unused)!r} no atlas."
        )
    if window and not any(each.kind == "gene" for each in found):
        raise InputError("`gene_window` widens gene ranges, and `regions` gives none.")
    return found
