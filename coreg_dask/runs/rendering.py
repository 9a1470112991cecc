"""The files of a finished run, as names and bytes. All of them are made from its `Result`."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from coreg_dask.runs.result import Result
from coreg_dask.store.maps import map_file

_FORMULA = tuple("=+-@\t\r")


def render(result: Result) -> Iterator[tuple[str, bytes]]:
    """`report.html` comes last."""
    for name, table in _tables(result):
        if table is not None:
            yield f"{name}.tsv", as_text_table(table)
    for view, meta in result.metas.items():
        if image := map_file(meta, result.stability.shares(view)):
            yield f"frequency_{view}{image[0]}", image[1]
    yield "summary.json", json.dumps(result.summary, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"
    from coreg_dask.report.page import report_files  # A worker that only fits never loads the plotting stack.

    yield from report_files(result, result.summary)


def _tables(result: Result) -> Iterator[tuple[str, pd.DataFrame | None]]:
    for view in result.metas:
        yield f"selection_{view}", result.selection(view)
        yield f"regions_{view}", result.regions(view)
        if result.path:
            yield f"path_{view}", result.path.frequency[view].rename_axis("feature").reset_index()
    yield "cv", result.tuning.table
    if len(result.metas) > 1:
        yield "correlations", result.correlation_table()
    if result.nested:
        yield "nested", result.nested.table
        yield "classification", result.nested.classification
    if result.permutation_test:
        yield "permutations", result.permutation_test.table


def as_text_table(table: pd.DataFrame, separator: str = "\t") -> bytes:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    columns = {}
    for name, column in table.items():
        if column.dtype.kind == "f":  # Few values are distinct, and formatting is most of the work.
            distinct, place = np.unique(column.to_numpy(float) + 0.0, return_inverse=True)
            cells = np.array([f"{value:.7g}" if value == value else "NA" for value in distinct.tolist()], object)[place]
        elif column.dtype.kind in "biu":
            cells = column.to_numpy(object, na_value="NA")
        else:
            cells = np.array([_as_text(cell) for cell in column.fillna("NA").tolist()], object)
        columns[_as_text(name)] = cells
    return pd.DataFrame(columns, dtype=object).to_csv(sep=separator, index=False, lineterminator="\n").encode()


def _as_text(cell: object) -> str:
    text = str(cell)
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA) else text
