"""Replacing a study's phenotypes."""

from collections.abc import Sequence

import numpy as np

from coreg_dask.ingestion.controls import PHENOTYPES, Control, Controls, Input
from coreg_dask.ingestion.copies import mark_copies, tables_of
from coreg_dask.ingestion.inputs import File, listed_files
from coreg_dask.ingestion.matching import Matcher
from coreg_dask.ingestion.people import JoinedTables
from coreg_dask.readers.block import Subjects
from coreg_dask.readers.table_views import some
from coreg_dask.store.addresses import Address, resolve
from coreg_dask.store.study import Study, open_study
from coreg_dask.store.writer import replace_samples


def replace_phenotypes(
    study: Address,
    phenotypes: File | Sequence[File],
    *,
    id_column: Control = None,
    match_by: Control = None,
    id_pattern: Control = None,
    match_ids: str | None = None,
    where: Control = None,
    keep_columns: Control = None,
    drop_columns: Control = None,
    rename: Control = None,
    missing: Control = None,
    transpose: str | Sequence[str] | None = None,
    separator: Control = None,
    sheet: Control = None,
    header_row: Control = None,
    skip_rows: Control = None,
    decimal: Control = None,
    encoding: Control = None,
) -> Study:
    """Replace all phenotypes of a stored study, without touching its views.

    The study keeps its subjects: those that the new tables lack get missing values, and their other rows are not used.

    Parameters
    ----------
    study : path or URL
        The stored study.
    phenotypes : path or list of paths
        The new tables.
    id_column, match_by, id_pattern, match_ids, where, keep_columns, drop_columns, rename, missing : optional
        As for `ingest`.
    transpose, separator, sheet, header_row, skip_rows, decimal, encoding : optional
        As for `ingest`.

    Returns
    -------
    Study
    """
    arguments, address = dict(locals()), resolve(study)
    inputs = [Input(PHENOTYPES, file) for file in listed_files(PHENOTYPES, phenotypes)]
    before, controls = open_study(address), Controls(arguments, inputs)
    subjects = before.samples.index
    people, stored = JoinedTables(inputs, controls, match_ids), Subjects(address, subjects.tolist(), label="the study")
    controls.require_used()
    matcher = Matcher([people.subjects], match_ids)
    places = matcher.rows(people.subjects, stored)
    rows = np.flatnonzero(places >= 0)
    samples = people.phenotypes(rows).set_axis(subjects[places[rows]]).reindex(subjects)
    notes = people.notes + matcher.notes
    if absent := len(subjects) - len(rows):
        notes.append(f"The new phenotypes lack {absent:,} of the study's subjects.")
    if unused := len(places) - len(rows):
        notes.append(f"The new phenotypes have {unused:,} rows for people who are not in the study.")
    for table in tables_of(before):
        mark_copies([table], [], samples)
        if copies := some([table.names[at] for at in table.copies]):
            notes.append(f"These features of view {table.label} are copies of the new phenotypes: {copies}.")
    replace_samples(address, samples, notes)
    return open_study(address)
