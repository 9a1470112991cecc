"""Files of regions: which kind a file is, and the reader for it."""

import math
import os
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.annotations import annotation_format, read_annotation
from coreg_dask.readers.atlases import is_image, read_atlas
from coreg_dask.readers.genes import gene_list, read_genes
from coreg_dask.readers.memberships import names_features, read_memberships
from coreg_dask.readers.region_cells import open_cells
from coreg_dask.readers.region_sets import RegionSet


def read_region_file(
    file: str | os.PathLike[str],
    view: str,
    kind: str,
    features: pd.DataFrame,
    geometry: dict[str, Any],
    *,
    labels: str | os.PathLike[str] | None = None,
    window: float = 0.0,
) -> RegionSet:
    """Read an atlas, gene ranges or a table for a view of this `kind`.

    `labels` serves only an atlas, and `window`, in kilobases, only genes. The set's `origin` says which were used.
    """
    if not (isinstance(window, Real) and 0 <= window < math.inf):
        raise InputError(f"`gene_window` is a distance in kilobases, 0 or more; got {window!r}.")
    path = Path(file).expanduser().absolute()
    if is_image(path):
        if kind != "image" or not geometry:
            raise InputError(
                f"{path} is an image, and view {view!r} was not ingested from volumes. Give a table of its features "
                "and their regions."
            )
        found = read_atlas(path, view, features, geometry, Path(labels).expanduser().absolute() if labels else None)
    elif form := annotation_format(path):
        found = read_genes(path, read_annotation(path, form), form, view, features, float(window))
    else:
        table, cells = open_cells(path)
        if cells.shape[1] > 2 and kind == "genotypes" and not names_features(cells):
            found = read_genes(path, *gene_list(table, cells), view, features, float(window))
        else:
            found = read_memberships(path, cells, view, features.index)
    return replace(found, origin={"file": str(path), "labels": None, "window": 0.0} | found.origin)
