"""The controls of `ingest` that can name one input, as in `where="smri:eventname=baseline"`."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Subjects
from coreg_dask.readers.conditions import Condition
from coreg_dask.readers.paths import expression
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.tables import find_column

_Value = str | int | float
Control = _Value | Iterable[_Value] | Mapping[str, _Value | Iterable[_Value]] | None
"""A value or several, each of which may start with `INPUT:`; or such values by input."""

PHENOTYPES = "phenotypes"
_SINGLE = "id_column", "separator", "sheet", "header_row", "decimal", "encoding"
_OF_COLUMNS = "where", "keep_columns", "drop_columns", "rename", "missing"
CONTROLS = (*_SINGLE, *_OF_COLUMNS, "skip_rows", "transpose", "match_by", "id_pattern")


class Input(NamedTuple):
    """A file, or a pattern of files, of a view or of the phenotypes."""

    group: str
    file: str

    def is_named(self, name: str) -> bool:
        parts = Path(name).parts
        return name == self.group or (bool(parts) and Path(self.file).parts[-len(parts) :] == parts)


class _Given(NamedTuple):
    option: str
    scope: str | None
    text: str


class Controls:
    """Hands each input the controls that bear on it, and refuses in the end those that bore on none."""

    def __init__(self, arguments: Mapping[str, Any], inputs: list[Input]) -> None:
        self._inputs = inputs
        self._entries = [entry for option in CONTROLS for entry in self._parse(option, arguments.get(option))]
        self._used: set[_Given] = set()
        self._tables: list[tuple[Input, SubjectTable]] = []

    def value(self, option: str, of: Input) -> str | None:
        """The value for this file, or else for its view, or else for every input."""
        entries = self._bearing(option, of)
        self._used.update(entries if option != "id_column" else ())
        for wanted in (lambda scope: scope not in (None, of.group), bool, lambda scope: True):
            if len(values := list(dict.fromkeys(each.text for each in entries if wanted(each.scope)))) > 1:
                raise InputError(f"`{option}` takes one value for {of.file}, and got {values[0]!r} and {values[1]!r}.")
            if values:
                return values[0]
        return None

    def list_options(self, of: Input) -> TableOptions:
        """For the list of IDs beside a 4D file."""
        self._used.update(each for each in self._bearing("id_column", of) if each.scope)
        return TableOptions(id_column=self.value("id_column", of), encoding=self.value("encoding", of))

    def _options(self, of: Input) -> TableOptions:
        lists: dict[str, Any] = {name: self._texts(name, of) for name in (*_OF_COLUMNS, "skip_rows")}
        single: dict[str, Any] = {name: self.value(name, of) for name in _SINGLE}
        self._used.update(self._bearing("skip_rows", of))
        return TableOptions(self.label(of), transpose=bool(self.value("transpose", of)), **single, **lists)

    def table(self, of: Input) -> SubjectTable:
        siblings = [each for each in self._inputs if each.group == of.group]
        is_meant = any(each.scope or of.group == PHENOTYPES for each in self._bearing("id_column", of))
        table = SubjectTable(of.file, self._options(of), require_id=is_meant and len(siblings) == 1)
        self._tables.append((of, table))
        for option, text in table.used:
            self._used.update(each for each in self._bearing(option, of) if option == "id_column" or each.text == text)
        return table

    def subjects(self, of: Input, listed: Subjects) -> Subjects:
        """An input's subjects, without what `id_pattern` says that it adds to their IDs."""
        listed = listed._replace(label=self.label(of))
        if not (pattern := self.value("id_pattern", of)):
            return listed
        if "{id}" not in pattern:
            raise InputError(f"`id_pattern` shows where the ID is with {{id}}, as in '{{id}}-01'; got {pattern!r}.")
        fits = expression(pattern, allowed=".+?").fullmatch
        return listed._replace(ids=[match["value"] if (match := fits(each)) else each for each in listed.ids])

    def label(self, of: Input) -> str:
        """The shortest name that means this input alone."""
        names = [Path(of.file).name, of.group] if of.group == PHENOTYPES else [of.group, Path(of.file).name]
        return next((name for name in names if sum(each.is_named(name) for each in self._inputs) == 1), of.group)

    def require_used(self) -> None:
        for option, scope, text in (entry for entry in self._entries if entry not in self._used):
            tables = [table for of, table in self._tables if scope is None or of.is_named(scope)]
            if not tables or option not in (*_OF_COLUMNS, "id_column"):
                raise InputError(f"`{option}` does not apply to {scope or 'any of these inputs'}.")
            named = Condition(text).columns if option == "where" else [text.rpartition("=")[0] or text]
            files = " or ".join(table.path.name for table in tables)
            for name in named:
                if not any(table.has(name) for table in tables):
                    find_column((column for table in tables for column in table.columns), name, f"{files} (`{option}`)")
            raise InputError(f"No one table has all the columns that {text!r} names. Give a `{option}` for each.")

    def _bearing(self, option: str, of: Input) -> list[_Given]:
        return [
            each for each in self._entries if each.option == option and (each.scope is None or of.is_named(each.scope))
        ]

    def _texts(self, option: str, of: Input) -> list[str]:
        return [each.text for each in self._bearing(option, of)]

    def _parse(self, option: str, given: Any) -> list[_Given]:
        if isinstance(given, Mapping):
            return [self._keyed(option, str(key), text) for key, each in given.items() for text in _as_texts(each)]
        if option == "transpose":
            return [self._keyed(option, name, "yes") for name in _as_texts(given)]
        return [self._prefixed(option, text) for text in _as_texts(given)]

    def _keyed(self, option: str, key: str, text: str) -> _Given:
        if self._knows(key):
            return _Given(option, key, text)
        if option in ("missing", "rename"):
            return self._prefixed(option, f"{key}={text}")
        raise self._unknown(option, key)

    def _prefixed(self, option: str, text: str) -> _Given:
        for sign in re.finditer(r"[:=](?=.)", text):
            if self._knows(text[: sign.start()]):
                return _Given(option, text[: sign.start()], text[sign.end() :])
        # A misspelled input would otherwise become part of a code, a separator or a pattern, and do nothing.
        is_free = "=" not in text if option == "missing" else option not in (*_OF_COLUMNS, "id_column", "match_by")
        if is_free and (prefix := re.match(r"([A-Za-z][\w.-]*):.", text)):
            raise self._unknown(option, prefix[1])
        return _Given(option, None, text)

    def _knows(self, name: str) -> bool:
        return any(each.is_named(name) for each in self._inputs)

    def _unknown(self, option: str, name: str) -> InputError:
        names = dict.fromkeys(name for each in self._inputs for name in (each.group, Path(each.file).name))
        return InputError(f"`{option}` names the input {name!r}. The inputs are {', '.join(names)}.")


def _as_texts(given: Any) -> list[str]:
    if given is None:
        return []
    values = given if isinstance(given, Iterable) and not isinstance(given, str | os.PathLike) else [given]
    return list(map(str, values))
