"""A study's phenotypes: reading them for its subjects, and replacing them."""

import os
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from coreg_dask.ingestion.inputs import require_local
from coreg_dask.ingestion.matching import match_subjects
from coreg_dask.readers.block import Subjects
from coreg_dask.readers.subject_tables import SubjectTable, TableOptions
from coreg_dask.store.addresses import Address, resolve
from coreg_dask.store.study import Study, open_study
from coreg_dask.store.writer import replace_samples


def table_options(
    id_column: str | None, missing: str | Iterable[object], decimal: str | None, encoding: str | None
) -> TableOptions:
    codes = [missing] if isinstance(missing, str | int | float) else missing
    return TableOptions(id_column, tuple(str(code).strip() for code in codes), decimal, encoding)


def sample_table(table: SubjectTable, rows: np.ndarray, ids: Sequence[str]) -> pd.DataFrame:
    return table.phenotypes(rows).set_axis(pd.Index(ids, name="subject"))


def replace_phenotypes(
    study: Address,
    phenotypes: str | os.PathLike[str],
    *,
    id_column: str | None = None,
    match_ids: str | None = None,
    missing: str | Iterable[object] = (),
    decimal: str | None = None,
    encoding: str | None = None,
) -> Study:
    """Replace all phenotypes of a stored study, without touching its views.

    The study keeps its subjects: those that the new table lacks get missing values, and its other rows are not used.

    Parameters
    ----------
    study : path or URL
        The stored study.
    phenotypes : path
        The new table.
    id_column, match_ids, missing, decimal, encoding : optional
        As for `ingest`.

    Returns
    -------
    Study
    """
    require_local(phenotypes=phenotypes)
    address = resolve(study)
    subjects = open_study(address).samples.index
    table = SubjectTable(phenotypes, table_options(id_column, missing, decimal, encoding), require_id=True)
    match = match_subjects(table.subjects, {"study": Subjects(address, subjects.tolist())}, match_ids)
    found = subjects[match.view_rows["study"]]
    samples = sample_table(table, match.phenotype_rows, found).reindex(subjects)
    notes = list(table.notes)
    if len(absent := subjects.difference(found, sort=False)):
        notes.append(f"{table.path.name} lacks {len(absent):,} of the study's subjects, such as {absent[0]}.")
    if unused := len(table.subjects.ids) - len(found):
        notes.append(f"{table.path.name} has {unused:,} rows for people who are not in the study.")
    replace_samples(address, samples, notes)
    return open_study(address)
