"""A study: subjects, their phenotypes and the views that they have, in memory or in a Zarr store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError, StoreError
from coreg_dask.store import arrays, summary
from coreg_dask.store.addresses import Address, exists, is_occupied, resolve
from coreg_dask.store.checked import member, open_group, read_frame
from coreg_dask.store.families import family_ids
from coreg_dask.store.feature_choices import CHOOSERS
from coreg_dask.store.fingerprint import Fingerprint, of_part
from coreg_dask.store.meta import UNCUT, ViewMeta, check_view_names
from coreg_dask.store.presence import left_out_table, who_stays
from coreg_dask.store.selection import Choice, Kept, PerView, chosen_features, chosen_subjects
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
    configs : list of str
        The text of each TOML file that `ingest` took its options from.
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
        configs: Sequence[str] = (),
        address: str | None = None,
        fingerprint: str | None = None,
    ) -> None:
        self.samples = samples
        self.meta = meta
        self.left_out = left_out
        self.notes = list(notes)
        self.configs = list(configs)
        self.address = address
        self._subjects = samples.index.copy()
        self._text = [name for name, dtype in samples.dtypes.items() if dtype.kind != "f"]
        self.present = pd.DataFrame({name: samples.index.isin(held[name].subjects) for name in meta}, self._subjects)
        listed = (pd.Series(view.families, view.subjects) for view in held.values() if view.families is not None)
        self.family_ids = family_ids(samples, listed)
        self._held = held
        self._sources = {name: padded(view.source, self.present[name].to_numpy()) for name, view in held.items()}
        self._fingerprints = {tuple(meta): fingerprint} if fingerprint else {}
        self._cut_from: tuple[Study, Kept] | None = None
        self._added_to: Study | None = None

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
        stays, reasons = who_stays(present | True, present, complete=False)
        return cls(table[stays], meta, held, left_out_table(reasons))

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
        if name.endswith(UNCUT) and self._cut_from:
            (whole, kept), name = self._cut_from, name.removesuffix(UNCUT)
            held = whole._held[name].part(kept.subjects[whole.present[name].to_numpy()])
            return padded(held.source, self.present[name].to_numpy())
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
        return self.fingerprint_of(self.meta)

    def fingerprint_of(self, views: Iterable[str]) -> str:
        """Return the fingerprint that the study would have with only these views. Adding a view leaves it as it is.

        Parameters
        ----------
        views : list of str
            Views of the study, in any order.

        Returns
        -------
        str
        """
        wanted = {name for name in views if self.source(name)}
        names = tuple(name for name in self.meta if name in wanted)
        if names not in self._fingerprints:
            if self._cut_from and self.address:
                whole, kept = self._cut_from
                flags = [kept.subjects, *map(kept.features.get, names)]
                is_cut = not all(each is None or each.all() for each in flags)
                found = of_part(whole.fingerprint_of(names), flags) if is_cut else whole.fingerprint_of(names)
            else:
                found = self._digest(names).hexdigest()
            self._fingerprints[names] = found
        return self._fingerprints[names]

    def every_meta(self) -> dict[str, ViewMeta]:
        """With the uncut genotypes too, since a few selected SNPs cannot tell ancestry or who is related."""
        cut = self._cut_from[1].features if self._cut_from else ()
        genotypes = [name for name, meta in self.meta.items() if name in cut and meta.kind == "genotypes"]
        return self.meta | {name + UNCUT: self._cut_from[0].meta[name] for name in genotypes if self._cut_from}

    def as_it_was(self, fingerprint: str, wanted: Iterable[str] = ()) -> Study:
        """Without the views that were added since it had this fingerprint, unless one of those is `wanted`."""
        wanted = {*map(str.lower, wanted)}
        for count in range(len(self.meta) - 1, 0, -1) if self.fingerprint != fingerprint else ():
            names = list(self.meta)[:count]
            if wanted <= {*map(str.lower, names)} and self.fingerprint_of(names) == fingerprint:
                earlier = copy(self)
                earlier.meta, earlier.present = {name: self.meta[name] for name in names}, self.present[names]
                earlier._added_to = self
                return earlier
        return self

    @property
    def stored_fingerprint(self) -> str | None:
        """The fingerprint of the whole study at `address` when it was opened, or None in memory."""
        return self.address and (self._cut_from[0] if self._cut_from else self._added_to or self).fingerprint

    @property
    def selection(self) -> dict[str, Any]:
        """A record for JSON, empty for a whole study: `open_study(address).select(**selection)` gives this one."""
        return self._cut_from[1].record() if self._cut_from else {}

    def select(
        self,
        *,
        where: str | Sequence[str] | None = None,
        subjects: Choice | None = None,
        chromosomes: PerView = None,
        ranges: PerView = None,
        mask: PerView = None,
        regions: PerView = None,
        features: PerView = None,
        resolved: Mapping[str, Any] | None = None,
    ) -> Study:
        """Return the subjects and features that meet every option, as a study that shares this one's values.

        An option for features names its view, as "snps=1-22" or {"snps": "1-22"}, unless only one view allows it.
        Text that starts with "not " keeps the others, as in `ranges="not 6:25Mb-34Mb"`.

        Parameters
        ----------
        where : str or list of str, optional
            Conditions on the phenotypes, such as "sex=F", "site=Oslo,Lima" or "age>=60 and dx!=MCI".
        subjects : list, str or path, optional
            IDs, as a list, separated by commas, or in a file with one on each line.
        chromosomes : str, list or dict, optional
            Chromosomes, such as "1-22,X".
        ranges : str, list or dict, optional
            Ranges with both ends included, such as "19:44900000-45000000" or "6:25Mb-34Mb".
        mask : path or dict, optional
            An image that is neither 0 nor NaN at the points to keep. A volume may be on any grid of the same space.
        regions : str or dict, optional
            An atlas, genes or a table of regions, and names or patterns in it, such as "aal.nii.gz:Hippocampus_*".
        features : str, path, list or dict, optional
            Names, as a list, in a file, or separated by commas, where they may be patterns such as "lh_*".
        resolved : dict, optional
            The part of a `selection` that says exactly what was kept. The other options then only describe it.

        Returns
        -------
        Study
        """
        options = dict(zip(CHOOSERS, (chromosomes, ranges, mask, regions, features), strict=True))
        whole, earlier = self._cut_from or (self, None)
        if resolved is not None:
            kept = Kept.read(resolved, {"where": where, "subjects": subjects, **options})
            if (
                earlier
                or not self.meta.keys() >= set(kept.views)
                or self.fingerprint_of(kept.views) != kept.fingerprint
            ):
                raise InputError("The selection was made from another study, with other subjects or views.")
            return self._part(self, kept, kept)
        flags, of_subjects = chosen_subjects(self.phenotypes(), where, subjects)
        columns, of_features = chosen_features(self.meta, options)
        if not (given := {name: texts for name, texts in (of_subjects | of_features).items() if texts}):
            return self
        kept = Kept(flags, columns, given, list(whole.meta), whole.fingerprint)
        return self._part(whole, kept, earlier.then(kept) if earlier else kept)

    def _part(self, whole: Study, here: Kept, overall: Kept) -> Study:
        """`here` flags this study's subjects and features, and `overall` the same ones in the whole study."""
        held, meta = {}, {}
        for name, about in self.meta.items():
            own = overall.subjects[whole.present[name].to_numpy()]
            if own.any():
                held[name] = whole._held[name].part(own, overall.features.get(name))
                meta[name] = about.part(here.features[name], here.phrases(name)) if name in here.features else about
        samples, notes = self.phenotypes()[here.subjects], list(self.notes)
        if words := [text for option in ("where", "subjects") for text in here.options.get(option, ())]:
            notes.append(f"{len(samples):,} of {len(self.samples):,} subjects were selected: {'; '.join(words)}.")
        notes += [f"No selected subject has view {name}." for name in self.meta if name not in meta]
        part = Study(samples, meta, held, self.left_out, notes=notes, configs=self.configs, address=self.address)
        part._cut_from = whole, overall
        if self.family_ids is not None:
            part.family_ids = self.family_ids[here.subjects] if self.family_ids[here.subjects].notna().any() else None
        return part

    def _digest(self, views: Iterable[str] | None = None) -> Fingerprint:
        digest = Fingerprint(self._subjects)
        for name in self.meta if views is None else views:
            view = self._held[name]
            digest.add_view(name, self.meta[name], view.source.dtype, view.subjects, view.checksums())
        return digest

    def save(self, address: Address) -> Study:
        """Write the study to a new store, and return it as opened from there."""
        with new_study(resolve(address), self.phenotypes(), self.left_out) as writer:
            for name, view in self._held.items():
                blocks = (block for _, block in view.source.blocks())
                writer.add_view(name, self.meta[name], view.source.dtype, blocks, view.subjects, view.families)
            writer.notes, writer.configs = self.notes, self.configs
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
        configs=manifest.get("configs", ()),
        address=where,
        fingerprint=manifest["fingerprint"],
    )
