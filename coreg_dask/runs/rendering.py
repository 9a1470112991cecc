"""The files of a finished run, as names and bytes. All of them are made from its `Result`."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from coreg_dask.runs.result import Overview, Result
from coreg_dask.store.maps import map_file

_FORMULA = tuple("=+-@\t\r")
PRIVATE = "private.tsv"
"""The one file that names subjects or paths."""


def render(result: Result | Overview) -> Iterator[tuple[str, bytes]]:
    """`report.html` comes last."""
    from coreg_dask.report.overview_page import overview_files  # A worker that only fits never loads matplotlib.
    from coreg_dask.report.page import report_files

    for name, table in _tables(result) if isinstance(result, Result) else _overview_tables(result):
        if table is not None:
            yield f"{name}.tsv", as_text_table(table)
    yield "summary.json", json.dumps(result.summary, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"
    if isinstance(result, Overview):
        yield from overview_files(result, result.summary)
        return
    for view, meta in result.metas.items():
        for name, values in _maps(result, view).items() if meta.geometry else ():
            if image := map_file(meta, values):
                yield f"{name}_{view}{image[0]}", image[1]
    yield PRIVATE, as_text_table(_private(result))
    yield from report_files(result, result.summary)


def _overview_tables(overview: Overview) -> Iterator[tuple[str, pd.DataFrame | None]]:
    yield "outcomes", overview.table
    yield from ((f"loci_{view}", table) for view, table in overview.loci.items())
    yield "confusion", overview.classes and overview.classes.confusion.reset_index()


def _maps(result: Result, view: str) -> dict[str, np.ndarray]:
    maps = {"frequency": result.stability.shares(view)}
    if result.association:
        tests = result.association.views[view]
        found = np.where(tests.feature_locus <= result.association.found(view), tests.feature_locus, 0)
        maps |= {"z": np.nan_to_num(tests.z_joint), "loci": found}
    return maps


def _private(result: Result) -> pd.DataFrame:
    """Who was not used and why, the notes from ingest, and where the inputs lie."""
    files = [each.origin.get(name) for each in result.region_sets for name in ("file", "labels")]
    parts = {
        "not in the joint fits": result.cohort.dropped.rename(columns={"reason": "text"}),
        "left out at ingest": result.left_out.rename(columns={"reason": "text"}),
        "note from ingest": pd.DataFrame({"text": result.study["notes"]}, dtype=str),
        "input": pd.DataFrame({"text": [each for each in (result.study["address"], *files) if each]}, dtype=str),
    }
    return pd.concat([table.assign(kind=kind) for kind, table in parts.items()])[["kind", "subject", "text"]]


def _tables(result: Result) -> Iterator[tuple[str, pd.DataFrame | None]]:
    for view in result.metas:
        yield f"selection_{view}", result.selection(view)
        yield f"regions_{view}", result.regions(view)
        if result.association:
            yield f"loci_{view}", result.association.loci[view]
            yield f"association_{view}", result.association.features[view]
        if result.path:
            yield f"path_{view}", result.path.frequency[view].rename_axis("feature").reset_index()
    yield "cv", result.tuning.table
    yield "views", result.verdict.views
    yield "agreement", result.verdict.pairs
    if result.links and result.association:
        yield "links", result.links.table(result.association)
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
