"""The people that views are matched to: those of the phenotype tables, or of a stored study."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.ingestion.controls import Controls, Input
from coreg_dask.ingestion.matching import Matcher
from coreg_dask.readers.block import Subjects
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.readers.tables import find_column
from coreg_dask.store.study import Study


class People(Protocol):
    subjects: Subjects
    columns: list[str]

    @property
    def notes(self) -> list[str]:
        """What was decided while the phenotypes were read."""

    def cells(self, name: str) -> tuple[Sequence[str], Path]:
        """A column's text for every subject, "" where it is missing, and the folder that its paths start from."""

    def phenotypes(self, rows: np.ndarray) -> pd.DataFrame:
        """The phenotypes of the subjects at these positions."""


def matched_by(people: People, column: str | None) -> Subjects:
    """The people under the IDs that a column gives them."""
    if column is None:
        return people.subjects
    ids, origin = people.cells(column)[0], f"column {column} of the phenotypes"
    return people.subjects._replace(origin=origin, ids=ids, families=None, headings=())


class JoinedTables:
    """Everyone who is in any of the tables, and has a row left in each that `where` tests, in order of appearance."""

    def __init__(self, inputs: Sequence[Input], controls: Controls, mode: str | None) -> None:
        self._tables: list[SubjectTable] = []
        self._rows: list[np.ndarray] = []
        self._notes: list[str] = []
        self.columns: list[str] = []
        for each in inputs:
            table = controls.table(each)
            listed = controls.subjects(each, table.subjects)
            if self._tables:
                rows = self._join(listed, controls.value("match_by", each), mode)
            else:
                self.subjects, rows = listed, np.arange(len(listed.ids))
            self._tables.append(table)
            self._rows = [np.pad(own, (0, len(rows) - len(own)), constant_values=-1) for own in (*self._rows, rows)]
            self.columns += [table.columns[at] for at in table.chosen]
        if len(inputs) > 1 and any(table.tested for table in self._tables):
            self._keep_those_chosen()

    @property
    def notes(self) -> list[str]:
        return [note for table in self._tables for note in table.notes] + self._notes

    def cells(self, name: str) -> tuple[list[str], Path]:
        holders = [(table, rows) for table, rows in zip(self._tables, self._rows, strict=True) if table.has(name)]
        if not holders:
            files = " or ".join(str(table.path) for table in self._tables)
            find_column((column for table in self._tables for column in table.columns), name, files)
        columns = (_spread(table.cells(name), rows) for table, rows in holders)
        return [next(filter(None, cells), "") for cells in zip(*columns, strict=True)], holders[0][0].path.parent

    def phenotypes(self, rows: np.ndarray) -> pd.DataFrame:
        """A column that several tables have is one column, if they agree wherever both have a value."""
        joined: dict[str, pd.Series] = {}
        for table, own in zip(self._tables, self._rows, strict=True):
            found = own[rows]
            frame = table.phenotypes(found[found >= 0]).set_axis(np.flatnonzero(found >= 0)).reindex(range(len(rows)))
            if len(self._tables) == 1:
                return frame
            if absent := int((found < 0).sum()):
                self._notes.append(f"{table.path.name} lacks {absent:,} subjects, who get missing values from it.")
            if clashes := [
                name for name in frame if name in joined and name != "FID" and _differ(joined[name], frame[name])
            ]:
                raise InputError(
                    f"{table.path} and an earlier table of phenotypes have a column {clashes[0]!r}, with different "
                    f"values. Give {table.table.remedy('drop_columns', clashes)}, or keep both with "
                    f"{table.table.remedy('rename', f'{clashes[0]}={clashes[0]}_2')}."
                )
            joined |= {name: _filled(joined.get(name), frame[name]) for name in frame}
        return pd.DataFrame(joined, index=range(len(rows)))

    def _join(self, listed: Subjects, column: str | None, mode: str | None) -> np.ndarray:
        """Return everyone's row in a further table, after adding those who are only in it."""
        known = self.subjects
        matcher = Matcher([known, listed], mode)
        is_more = column is None and listed.headings == known.headings and not {*known.ids} & {*listed.ids}
        rows = np.full(len(known.ids), -1) if is_more else matcher.rows(matched_by(self, column), listed)
        self._notes += matcher.notes
        new = [] if column else np.setdiff1d(np.arange(len(listed.ids)), rows).tolist()
        families = None
        if known.families or listed.families:
            theirs = [*(listed.families or ["0"] * len(listed.ids)), "0"]
            families = [*(known.families or (theirs[row] for row in rows)), *(theirs[row] for row in new)]
        self.subjects = known._replace(
            ids=[*known.ids, *(listed.ids[row] for row in new)],
            families=families,
            places=[*(known.places or ()), *(f"{(listed.places or ())[row]} of {listed.label}" for row in new)],
            columns=self._all_columns,
        )
        return np.concatenate([rows, new]).astype(int)

    def _keep_those_chosen(self) -> None:
        """Otherwise a second table would bring back the subjects whom a condition on the first has left out."""
        kept = np.all([rows >= 0 for table, rows in zip(self._tables, self._rows, strict=True) if table.tested], axis=0)
        self._rows, known = [rows[kept] for rows in self._rows], self.subjects
        ids, families, places = (list(compress(each or (), kept)) for each in (known.ids, known.families, known.places))
        self.subjects = known._replace(ids=ids, families=families or None, places=places)

    def _all_columns(self) -> dict[str, Sequence[str]]:
        parts = reversed(list(zip(self._tables, self._rows, strict=True)))
        return {name: _spread(cells, rows) for table, rows in parts for name, cells in table.subjects.columns().items()}


def _spread(cells: Sequence[str], rows: np.ndarray) -> list[str]:
    return [cells[row] if row >= 0 else "" for row in rows.tolist()]


def _differ(first: pd.Series, second: pd.Series) -> bool:
    both = first.notna() & second.notna()
    mixed = first.notna().any() and second.notna().any() and (first.dtype.kind == "f") != (second.dtype.kind == "f")
    return bool(mixed or (first[both].to_numpy(object) != second[both].to_numpy(object)).any())


def _filled(first: pd.Series | None, second: pd.Series) -> pd.Series:
    if first is None or first.isna().all():
        return second
    return first if second.isna().all() else first.where(first.notna(), second)


class StoredPeople:
    def __init__(self, study: Study) -> None:
        self._samples, self.columns = study.samples, list(study.samples)
        self.notes: list[str] = []
        ids = study.samples.index.tolist()
        families = None if study.family_ids is None else study.family_ids.fillna("0").tolist()
        if families and all(subject.startswith(f"{fid}_") for subject, fid in zip(ids, families, strict=True)):
            families = None  # They are named FID_IID already.
        self.subjects = Subjects(str(study.address), ids, families, label="the study", columns=self._all_columns)

    def cells(self, name: str) -> tuple[list[str], Path]:
        column = self._samples[find_column(self._samples, name, "the study")]
        text = column.map(lambda value: value if isinstance(value, str) else str(value).removesuffix(".0"))
        return text.where(column.notna(), "").tolist(), Path()

    def phenotypes(self, rows: np.ndarray) -> pd.DataFrame:
        return self._samples.iloc[rows]

    def _all_columns(self) -> dict[str, Sequence[str]]:
        return {name: self.cells(name)[0] for name in self.columns}
