"""Rows of cells, from a text file or a spreadsheet."""

import codecs
import csv
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import fsspec
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from coreg_dask.errors import InputError
from coreg_dask.readers.block import reading
from coreg_dask.readers.cells import sheet_cell

Row = tuple[int, list[str]]
"""A line's number, from 1, and its cells."""


def text_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a file, which may be compressed."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    file = fsspec.core.OpenFile(fsspec.filesystem("file"), str(path), "rt", "infer", encoding=codec, newline="")
    with reading(path), file as lines:
        try:
            yield from lines
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {encoding.upper()} text. Save it as UTF-8, or state its encoding, such as "
                "`encoding='cp1252'` or `encoding='utf-16'`."
            ) from error


def split(lines: Iterable[str], delimiter: str, *, strict: bool) -> Iterator[Row]:
    """Split lines as CSV does. A space stands for any run of spaces and tabs."""
    rest = (line.replace("\t", " ").strip() for line in lines) if delimiter == " " else iter(lines)
    number = 1
    for line in rest:
        if '"' in line or delimiter == " ":
            reader = csv.reader(chain([line], rest), delimiter=delimiter, skipinitialspace=True, strict=strict)
            try:
                cells, count = next(reader), reader.line_num
            except csv.Error as error:
                raise csv.Error(f"line {number} cannot be split into cells; check its quotes: {error}") from error
        else:  # The same cells, in less than half the time.
            cells, count = line.rstrip("\r\n").split(delimiter), 1
        text = "".join(cells)
        yield number, cells if text.isprintable() and " " not in text else list(map(str.strip, cells))
        number += count


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The visible sheets that hold anything."""
    sheets = {}
    with reading(path), CalamineWorkbook.from_path(path) as book:
        for about in book.sheets_metadata:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            if about.visible == SheetVisibleEnum.Visible and sheet.start is not None:
                rows = ([*map(sheet_cell, row)] for row in sheet.to_python())
                sheets[about.name] = list(enumerate(rows, sheet.start[0] + 1))
    return sheets
