"""An atlas's label file: a code and a name on each line, among any other columns."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import is_number
from coreg_dask.readers.region_cells import headed, plain, read_cells, whole_number

_CODE = "index", "code", "id", "value", "labelid", "roiid", "label", "number"
_NAME = "name", "region", "regionname", "labelname", "roiname", "label", "roi"
_LINE = re.compile(r"(\d+) +((?:\d+[A-Za-z]|[^\d\s.,;|\"])[^;|\t]*?)((?: +[\d.]+)*)")


def read_labels(path: Path, codes: list[int]) -> list[str]:
    """The name of each code. A file that lacks one may count from another start, or belong to another atlas."""
    cells = None
    with suppress(InputError):  # Quoted cells are not whole lines. Any other fault is met again below.
        cells = _spaced(read_cells(path, "\t"))
    cells = read_cells(path) if cells is None else cells
    code, name, unnamed = None, None, []
    if not any(map(is_number, cells.iloc[0])):
        code, name = headed(cells, _CODE), headed(cells, _NAME)
        unnamed = [column for column in cells if not cells[column].iloc[0]]  # R and pandas put row numbers there.
        cells = cells[(cells != cells.iloc[0]).any(axis=1)]
    numeric = [column for column in cells if 2 * sum(map(is_number, cells[column])) > len(cells)]
    if not numeric or not (worded := [column for column in cells if column not in numeric]):
        raise InputError(f"{path} is not a label file, which has a code and a name on each line: 1 Precentral_L.")
    if code is None or code not in numeric:
        numeric.sort(key=unnamed.__contains__)
        code = max(numeric, key=lambda column: len(set(codes) & set(map(whole_number, cells[column]))))
    if name not in worded:
        name = min(worded, key=lambda column: abs(column - code - 0.1))
    labels = _labels(path, cells[code], cells[name].map(plain))
    if absent := [each for each in codes if each not in labels]:
        raise InputError(
            f"{path} has no name for {len(absent):,} of the atlas's {len(codes):,} codes, such as {absent[0]}. Add "
            "them, or give this atlas's own label file with `region_labels`."
        )
    uses = Counter(labels[each] for each in codes)
    return [labels[each] if uses[labels[each]] == 1 else f"{labels[each]} ({each})" for each in codes]


def _spaced(lines: pd.DataFrame) -> pd.DataFrame | None:
    """Split lines such as `7 Frontal Pole 2001`, whose names hold the separator. None for any other layout."""
    matches = [_LINE.fullmatch(line) for line in lines.iloc[:, 0]]
    rows = [(match[1], match[2], match[3].split()) for match in matches if match]
    if lines.shape[1] > 1 or len(rows) < max(1, len(matches) - (matches[0] is None)):
        return None
    columns = min(len(numbers) for _, _, numbers in rows)  # Further numbers are part of a name, as in Area 4.
    split = [
        [code, " ".join([name, *numbers[: len(numbers) - columns]]), *numbers[len(numbers) - columns :]]
        for code, name, numbers in rows
    ]
    return pd.DataFrame(split, lines.index[-len(rows) :])


def _labels(path: Path, codes: pd.Series, names: pd.Series) -> dict[int, str]:
    labels: dict[int, str] = {}
    for line, cell, name in zip(codes.index, codes, names, strict=True):
        if name and (code := whole_number(cell)) is not None and labels.setdefault(code, name) != name:
            raise InputError(f"{path}, line {line} names code {code} {name!r}, and an earlier line {labels[code]!r}.")
    return labels
