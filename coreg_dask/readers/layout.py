"""A table's separator, sheet and header, where the user does not state them. All are told from its first rows."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from coreg_dask.readers.cells import is_number
from coreg_dask.readers.text_files import Row, split

ID_NAMES = (
    *("iid", "participantid", "subjectid", "sampleid", "subjid", "subject", "participant", "eid", "id", "sample"),
    "subjectkey",
)
SAMPLE_ROWS = 50
_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average", "median"})
_SEPARATORS = re.compile(r"[\s#._-]")
_DELIMITERS = ("\t", ";", ",", "|", " ")


def bare_name(name: str) -> str:
    """A column's name without letter case and separators, so that `Subject ID` is `subject_id`."""
    return _SEPARATORS.sub("", name).lower()


def is_summary(name: str) -> bool:
    return name.lower().rstrip(":") in _SUMMARIES


def names_ids(cells: Sequence[str], keys: Collection[str]) -> bool:
    return any(bare_name(cell) in keys for cell in cells[:SAMPLE_ROWS])


def find_delimiter(lines: list[str], keys: Collection[str]) -> str | None:
    """Take the delimiter that shows an ID column, and then the one that gives most rows the same width."""
    scores = {}
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):  # Under the wrong delimiter, a wide row with quotes is one overlong cell.
            rows = [cells for _, cells in split(lines, delimiter, strict=False) if len(cells) > 1]
            if 3 * len(rows) > len(lines):
                width, count = Counter(map(len, rows)).most_common(1)[0]
                scores[delimiter] = (any(len(cells) == width and names_ids(cells, keys) for cells in rows), count)
    return max(scores, key=scores.__getitem__, default=None)


def find_sheet(sheets: Mapping[str, list[Row]], keys: Collection[str]) -> str:
    """Pass over cover sheets: take the first whose header names an ID column, or else the one that holds most."""
    for name, rows in sheets.items():
        if names_ids(next((cells for _, cells in rows if 2 * _filled(cells) > len(cells)), []), keys):
            return name
    return max(sheets, key=lambda name: sum(_filled(cells) for _, cells in sheets[name]))


def find_header(rows: list[list[str]], keys: Collection[str]) -> int:
    """The first row that fills most columns, unless a row of words below it is more like a header."""

    def likeness(cells: list[str]) -> tuple[bool, bool, int]:
        return names_ids(cells, keys), not cells[0].startswith("#"), _filled(cells) + (not cells[0])

    usual = sorted(map(_filled, rows))[len(rows) // 2]
    wide = [at for at, cells in enumerate(rows) if 2 * likeness(cells)[2] > usual and not _is_remark(cells, rows[-1])]
    header = wide[0] if wide else 0
    for at in wide[1:]:
        if rows[at][0].startswith("#") and not names_ids(rows[at], keys):
            header = at if rows[header][0].startswith("#") and not names_ids(rows[header], keys) else header
        elif any(map(is_number, rows[at])) or likeness(rows[at]) <= likeness(rows[header]):
            break
        else:
            header = at
    return header


def count_titles(rows: list[list[str]]) -> int:
    """Above a table with no header, a title is words in at most half of the columns."""
    usual = sorted(map(filled_width, rows))[len(rows) // 2]
    return next(at for at, cells in enumerate(rows) if 2 * filled_width(cells) > usual or any(map(is_number, cells)))


def filled_width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells, 1) if cell)


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _is_remark(cells: list[str], last: list[str]) -> bool:
    return cells[0].startswith("#") and len(cells) != len(last)
