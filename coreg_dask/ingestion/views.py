"""One view on its way into a study: its files, its values on scratch disk, and the features that it keeps."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import IO, cast

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.ingestion import limits
from coreg_dask.ingestion.brain import brain_mask
from coreg_dask.ingestion.controls import Input
from coreg_dask.ingestion.copies import NumericTable
from coreg_dask.ingestion.filters import Filter, Filtered, apply_filter
from coreg_dask.ingestion.scratch import ScratchView
from coreg_dask.progress import progress_bar
from coreg_dask.readers.block import Budget, Stream, Subjects, ViewReader
from coreg_dask.readers.missing import as_calls_if_whole, lacking_most, with_nan
from coreg_dask.readers.table_views import TableReader
from coreg_dask.readers.variants import variant_names
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.writer import StudyWriter

_SLABS_IN_BUDGET = 16


@dataclass
class ViewFile:
    """A file of a view, or all its maps. Once it is matched, `rows` holds each person's row in it, or -1."""

    input: Input
    reader: ViewReader
    subjects: Subjects
    rows: np.ndarray = field(init=False)


class IncomingView:
    """`mask` names the mask of a view of maps; without one, `find_brain` says whether to look for the brain."""

    def __init__(
        self, name: str, files: list[ViewFile], rule: Filter, *, mask: str | None = None, find_brain: bool = False
    ) -> None:
        self.name, self.files = name, files
        self._rule, self._mask, self._find_brain = rule, mask, find_brain
        self._notes: list[str] = []
        self.tables: list[NumericTable] = []
        """Its tables, once they are read, for the search for copies."""

    def listed(self) -> np.ndarray:
        """Flag the people who are in any of its tables, or in all of its other files."""
        found = np.array([file.rows >= 0 for file in self.files])
        is_table = isinstance(self.files[0].reader, TableReader)
        if partly := int((found.any(axis=0) & ~found.all(axis=0)).sum()):
            outcome = "The other tables' columns are missing for them" if is_table else "They do not have the view"
            self._notes.append(f"{partly:,} subjects are in only some files of view {self.name}. {outcome}.")
        return found.sum(axis=0) >= (1 if is_table else len(found))

    def prepare(self, people: np.ndarray, subjects: pd.Index, budget: Budget) -> Stream:
        """Open the files for the people at these positions, whom the study calls `subjects`."""
        self._subjects, self._budget = subjects, budget
        self._parts = parts = [file.reader.stream(file.rows[people], budget) for file in self.files]
        first = self.files[0]
        has_families = first.subjects.families and parts[0].kind == "genotypes"
        self._families = np.array(first.subjects.families)[first.rows[people]] if has_families else None
        width = None if any(part.width is None for part in parts) else sum(part.width or 0 for part in parts)
        blocks = chain.from_iterable(part.blocks for part in parts)
        self._stream = Stream(blocks, width, max(part.itemsize for part in parts))
        return self._stream

    def read(self, file: IO[bytes], progress: bool) -> np.ndarray:
        """Read the values onto scratch disk, and flag the subjects who have most of them."""
        self._scratch = view = ScratchView(file, len(self._subjects), self._budget.memory // _SLABS_IN_BUDGET)
        values = 0  # The bar counts features, or their equivalent where whole subjects come at a time.
        with progress_bar(f"Reading {self.name}", cast(int, self._stream.width), show=progress) as advance:
            for block in self._stream.blocks:
                view.add(block)
                limits.check_width(self.name, view.width)
                advance((values + block.values.size) // view.subjects - values // view.subjects)
                values += block.values.size
        if not view.width:
            raise InputError(f"The files of view {self.name!r} hold no features.")
        for number, each in enumerate(self.files):
            if isinstance(reader := each.reader, TableReader):
                names = [reader.table.columns[at] for at in reader.columns]
                picked = frozenset(np.flatnonzero(np.isin(reader.columns, list(reader.table.picked))).tolist())
                slabs = partial(view.slabs, number)
                self.tables.append(NumericTable(reader.table.path.name, names, self._subjects, slabs, picked))
        return ~lacking_most(view.slabs, view.subjects)

    def write(self, writer: StudyWriter, subjects: np.ndarray, progress: bool) -> None:
        """Filter the features on the flagged subjects, and store those subjects' values."""
        view, first = self._scratch, self._parts[0]

        def slabs() -> Iterator[np.ndarray]:
            return view.slabs() if subjects.all() else (slab[:, subjects] for slab in view.slabs())

        with progress_bar(f"Writing {self.name}", view.width, show=progress) as advance:
            filtered, read = apply_filter(slabs(), self._rule, genotypes=first.kind == "genotypes"), view.features()
            self._drop_copies(filtered)
            if self._find_brain and first.kind == "image" and filtered.kept.any():
                self._apply_brain_mask(filtered, read, slabs)
            self._require_features(filtered)
            names = pd.Index(self._names(read, filtered.kept), name="feature")
            features = read[filtered.kept].drop(columns="feature", errors="ignore").set_axis(names)
            geometry = first.geometry and first.geometry | {"mask": self._mask or "none"}
            filters = [f"inside {self._mask}"] * bool(self._mask) + self._rule.phrases()
            dropped = sum((Counter(part.dropped) for part in self._parts), filtered.dropped)
            meta = ViewMeta(first.kind, len(features), features, geometry, dict(dropped), filters)
            families = None if self._families is None else self._families[subjects]
            blocks = _kept_features(slabs(), filtered, advance)
            writer.add_view(self.name, meta, filtered.dtype, blocks, self._subjects[subjects], families)

    def notes(self) -> list[str]:
        of_files = (note for part in self._parts for note in part.notes)
        return [*of_files, *(note for table in self.tables for note in table.notes()), *self._notes]

    def _drop_copies(self, filtered: Filtered) -> None:
        start = 0
        for table in self.tables:
            for at, reason in table.dropped().items():
                filtered.dropped[reason] += int(filtered.kept[start + at])
                filtered.kept[start + at] = False
            start += len(table.names)

    def _apply_brain_mask(
        self, filtered: Filtered, voxels: pd.DataFrame, slabs: Callable[[], Iterator[np.ndarray]]
    ) -> None:
        if found := brain_mask(self._parts[0].geometry, voxels, filtered.kept, slabs):
            inside, self._mask = found
            filtered.dropped["outside the brain"] = int((filtered.kept & ~inside).sum())
            filtered.kept[~inside] = False
            self._notes.append(
                f"View {self.name} came without a mask, and {self._mask} was used. `mask='none'` keeps every voxel."
            )
        else:
            self._notes.append(f"View {self.name} has no mask: every voxel that varies was kept.")

    def _require_features(self, filtered: Filtered) -> None:
        if not filtered.kept.any():
            counts = "; ".join(f"{count:,} dropped ({reason})" for reason, count in (+filtered.dropped).items())
            is_copied = any(table.copies for table in self.tables)
            remedy = f" Name its features, as in `keep_columns='{self.name}:PATTERN'`." if is_copied else ""
            raise InputError(f"View {self.name!r} has no features left: {counts}.{remedy}")

    def _names(self, read: pd.DataFrame, kept: np.ndarray) -> list[str]:
        """A name that two tables give to different columns gets its file's name before it."""
        if self._parts[0].kind == "genotypes":
            return variant_names(read, kept)
        if len(self.tables) < 2:
            return self._parts[0].names(read, kept)
        labels = [table.label for table in self.tables]
        if len(set(labels)) < len(labels):
            labels = [f"table{number + 1}" for number in range(len(labels))]
        files = np.repeat(np.array(labels, object), [len(table.names) for table in self.tables])
        names = read["feature"][kept]
        return names.mask(names.duplicated(keep=False), files[kept] + ":" + names).tolist()


def _kept_features(
    slabs: Iterator[np.ndarray], filtered: Filtered, advance: Callable[[int], None]
) -> Iterator[np.ndarray]:
    start = 0
    for slab in slabs:
        kept = filtered.kept[start : start + len(slab)]
        values = slab if kept.all() else slab[kept]
        if values.dtype != filtered.dtype:
            values = as_calls_if_whole(values) if filtered.dtype == np.int8 else with_nan(values)
        yield values
        start += len(slab)
        advance(len(slab))
