"""A study: subjects, their phenotypes and the views that they have, in memory or in a Zarr store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError, StoreError
from coreg_dask.store import arrays, summary
from coreg_dask.store.addresses import Address, exists, is_occupied, resolve
from coreg_dask.store.checked import member, open_group, read_frame
from coreg_dask.store.families import family_ids
from coreg_dask.store.fingerprint import Fingerprint
from coreg_dask.store.meta import ViewMeta, check_view_names
from coreg_dask.store.presence import left_out_table, who_stays
from coreg_dask.store.source import ArraySource, ViewSource
from coreg_dask.store.subsets import padded
from coreg_dask.store.views import HeldView
from coreg_dask.store.writer import FORMAT_VERSION, MANIFEST, new_study

if TYPE_CHECKING:
    import xarray as xr


class Study:
    """Make one with `ingest`, `open_study` or `Study.from_arrays`.

    Attributes
    ----------
    samples : DataFrame
        The phenotypes, indexed by subject ID as text. Each column is float64 or text, and a missing value is NaN.
        Columns may be changed or added. That leaves the stored study as it is, and a run records the edit.
    meta : dict of ViewMeta
        Each view's kind, features and grid, in the views' order.
    present : DataFrame
        Who has which view: True or False for each subject and view. Every subject has at least one.
    family_ids : Series or None
        Each subject's FID as text, from the genotype files or the phenotypes, and NaN where it is unknown or "0".
    left_out : DataFrame
        The `subject` and `reason` of everyone who was in an input and is not in the study.
    notes : list of str
        What was decided while the inputs were read.
    address : str or None
        The absolute path or URL, or None in memory.
    """

    def __init__(
        self,
        samples: pd.DataFrame,
        meta: dict[str, ViewMeta],
        held: Mapping[str, HeldView],
        left_out: pd.DataFrame,
        *,
        notes: Sequence[str] = (),
        address: str | None = None,
        fingerprint: str | None = None,
    ) -> None:
        self.samples = samples
        self.meta = meta
        self.left_out = left_out
        self.notes = list(notes)
        self.address = address
        self._subjects = samples.index.copy()
        self._text = [name for name, dtype in samples.dtypes.items() if dtype.kind != "f"]
        self.present = pd.DataFrame({name: samples.index.isin(held[name].subjects) for name in meta}, self._subjects)
        listed = (pd.Series(view.families, view.subjects) for view in held.values() if view.families is not None)
        self.family_ids = family_ids(samples, listed)
        self._held = held
        self._sources = {name: padded(view.source, self.present[name].to_numpy()) for name, view in held.items()}
        self._fingerprint = fingerprint

    @classmethod
    def from_arrays(
        cls,
        views: Mapping[str, np.ndarray | pd.DataFrame],
        samples: pd.DataFrame,
        *,
        kinds: Mapping[str, str] | None = None,
        features: Mapping[str, pd.DataFrame] | None = None,
    ) -> Study:
        """Make a study in memory. The arrays are shared where possible, so do not change them afterwards.

        Parameters
        ----------
        views : dict
            Matrices of shape (subjects, features), with rows in the order of `samples`. A DataFrame keeps its column
            names, and is matched by its index if that holds IDs. A subject whose row is absent, or is mostly NaN, does
            not have that view. One who has no view is left out.
        samples : DataFrame
            The phenotypes, indexed by subject ID.
        kinds : dict, optional
            A view's kind. By default one of only 0, 1, 2 and missing is "genotypes", and any other a "table".
        features : dict of DataFrame, optional
            A view's feature metadata, with a row for each feature, such as `chromosome` and `position`.

        Returns
        -------
        Study
        """
        kinds, features = kinds or {}, features or {}
        check_view_names(views)
        if unknown := (kinds.keys() | features.keys()) - views.keys():
            raise InputError(f"There is no view {min(unknown)!r}. The views are {', '.join(views)}.")
        table = arrays.sample_table(samples, views)
        meta, held = {}, {}
        present = pd.DataFrame(index=table.index)
        for name, view in views.items():
            kind, values = arrays.classify(name, arrays.view_values(name, view, table.index), kinds.get(name))
            meta[name] = arrays.view_meta(name, view, kind, values.shape[1], features.get(name))
            present[name] = ~arrays.lacking_subjects(values)
            held[name] = HeldView(ArraySource(values), table.index).part(present[name].to_numpy())
        subjects, reasons = who_stays(present | True, present, complete=False)
        return cls(table.loc[subjects], meta, held, left_out_table(reasons))

    def phenotypes(self) -> pd.DataFrame:
        """Return `samples` as an analysis reads it, after any edits: in the views' order, as float64 or text."""
        # A column of text may hold codes such as "1", which must not become numbers on a second reading.
        text = [name for name in self._text if name in self.samples and self.samples[name].dtype.kind == "O"]
        table = arrays.sample_table(self.samples.astype(dict.fromkeys(text, "category")), {})
        if len(odd := table.index.symmetric_difference(self._subjects)):
            raise InputError(
                f"The rows of `samples` are no longer the study's subjects: {odd[0]!r} is in only one of them. "
                "To leave subjects out, set their outcome to NaN."
            )
        return table.reindex(self._subjects)

    def source(self, name: str) -> ViewSource:
        """Return a view's values as the solver reads them: a column for each subject, missing if they lack it."""
        if name not in self._sources:
            raise InputError(f"The study has no view {name!r}. Its views are {', '.join(self.meta)}.")
        return self._sources[name]

    @cached_property
    def views(self) -> dict[str, xr.DataArray]:
        """Each view as a lazy array with dimensions (sample, feature): values as given, and NaN where missing."""
        from coreg_dask.store.labelled import labelled_view

        return {
            name: labelled_view(name, self.source(name), self._subjects, self.meta[name].features) for name in self.meta
        }

    @property
    def fingerprint(self) -> str:
        """A digest of the subjects' IDs and of the views' feature names and values. It does not cover phenotypes."""
        if self._fingerprint is None:
            digest = Fingerprint(self._subjects)
            for name, (source, subjects, _) in self._held.items():
                digest.add_view(name, self.meta[name], source.dtype, subjects)
                for _, block in source.blocks():
                    digest.add_block(block)
            self._fingerprint = digest.hexdigest()
        return self._fingerprint

    def save(self, address: Address) -> Study:
        """Write the study to a new store, and return it as opened from there."""
        with new_study(resolve(address), self.phenotypes(), self.left_out, self.notes) as writer:
            for name, (source, subjects, families) in self._held.items():
                blocks = (block for _, block in source.blocks())
                writer.add_view(name, self.meta[name], source.dtype, blocks, subjects, families)
        return open_study(address)

    def describe(self) -> str:
        """Say what the study holds, and who and what was left out."""
        return summary.as_text(self)

    def __repr__(self) -> str:
        views = ", ".join(f"{name} ({meta.width:,})" for name, meta in self.meta.items())
        return f"<{summary.headline(self)}: {views}>"

    def _repr_html_(self) -> str:
        return summary.as_html(self)


def open_study(address: Address) -> Study:
    """Open a stored study. No values are read, and nothing is created.

    Parameters
    ----------
    address : path or URL
        Where `ingest` or `Study.save` wrote it.

    Returns
    -------
    Study
    """
    where = resolve(address)
    if not exists(f"{where}/zarr.json"):
        state = "is not a study, or its ingest did not finish" if is_occupied(where) else "does not exist or is empty"
        raise StoreError(f"{where} {state}. Make a study with `ingest`.")
    root = open_group(where)
    manifest: Any = root.attrs.get(MANIFEST)
    if manifest is None:
        raise StoreError(f"{where} is a Zarr store but not a study, or its ingest did not finish.")
    if manifest["version"] not in range(1, FORMAT_VERSION + 1):
        raise StoreError(
            f"{where} has study format {manifest['version']}, and this coreg-dask reads formats up to "
            f"{FORMAT_VERSION}. Upgrade coreg-dask, or ingest the files again."
        )
    groups = {name: member(root, f"views/{name}") for name in manifest["views"]}
    return Study(
        read_frame(root, f"tables/{manifest['samples']}"),
        {name: ViewMeta.read(group) for name, group in groups.items()},
        {name: HeldView.read(where, name, group) for name, group in groups.items()},
        read_frame(root, "tables/left_out"),
        notes=manifest["notes"] + manifest["phenotype_notes"],
        address=where,
        fingerprint=manifest["fingerprint"],
    )
