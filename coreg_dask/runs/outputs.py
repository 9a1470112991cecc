"""The files of a finished run. All of them are made from `run.zarr`, and can be made again."""

import json
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from coreg_dask.analysis.result import Result
from coreg_dask.store.addresses import exists, filesystem
from coreg_dask.store.files import write_file
from coreg_dask.store.maps import map_file
from coreg_dask.store.run import RunStore

_OUTPUTS = re.compile(
    r"(selection|regions|path)_.*\.tsv|frequency_.*\.(nii|nii\.gz|gii|mgz)|summary\.json|report\.html|figures"
    r"|(cv|correlations|nested|classification|permutations)\.tsv"
)
_FORMULA = tuple("=+-@\t\r")

File = tuple[str, bytes]


def is_output(name: str) -> bool:
    return bool(_OUTPUTS.fullmatch(name))


def write_outputs(folder: str, store: RunStore, result: Result) -> None:
    """Write every file, and remove those that earlier settings of this run gave and these do not."""
    written = write_files(folder, _files(result))
    fs, root = filesystem(folder)
    for name in set(store.manifest["outputs"]) - set(written):
        if is_output(name.partition("/")[0]) and ".." not in name and exists(f"{folder}/{name}"):
            fs.rm_file(f"{root}/{name}")
    store.update(outputs=written)


def write_files(folder: str, files: Iterable[File]) -> list[str]:
    names = []
    for name, content in files:
        write_file(f"{folder}/{name}", content)
        names.append(name)
    return names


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


def _files(result: Result) -> Iterator[File]:
    for name, table in _tables(result):
        if table is not None:
            yield f"{name}.tsv", as_text_table(table)
    for view, meta in result.metas.items():
        if image := map_file(meta, result.shares(view)):
            yield f"frequency_{view}{image[0]}", image[1]
    yield "summary.json", json.dumps(result.summary, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"
    from coreg_dask.report.page import report_files  # A worker that only fits never loads the plotting stack.

    yield from report_files(result)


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
    if test := result.permutation_test:
        yield (
            "permutations",
            pd.DataFrame({"permutation": range(1 + len(test.null)), test.statistic: [test.observed, *test.null]}),
        )
