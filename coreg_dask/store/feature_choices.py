"""The ways to choose a view's features. Each returns their flags, and the choice in a few words."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.chromosomes import common_names
from coreg_dask.readers.layout import ID_NAMES, bare_name
from coreg_dask.readers.paths import matching
from coreg_dask.readers.tables import read_table
from coreg_dask.store.meta import ViewMeta

Chosen = tuple[np.ndarray, str]
_POSITION = r"(\d+(?:\.\d+)?)\s*(kb|mb)?"
_RANGE = re.compile(rf"(\w+):{_POSITION}-{_POSITION}", re.IGNORECASE)
_UNITS = {"": 1, "kb": 10**3, "mb": 10**6}
_HEADINGS = {*ID_NAMES, "feature", "snp", "rsid", "variant", "name"}


def _negated(choice: Any) -> tuple[bool, Any]:
    """A choice that starts with "not " keeps the others."""
    return (True, choice[4:].strip()) if isinstance(choice, str) and choice.startswith("not ") else (False, choice)


def _items(choice: Any) -> list[str]:
    values = choice.split(",") if isinstance(choice, str) else [choice] if np.isscalar(choice) else choice
    return [text for value in values if (text := str(value).strip())]


def by_chromosome(view: str, meta: ViewMeta, choice: Any) -> Chosen:
    """A span such as 1-22 may hold chromosomes that the view lacks. One that is named alone must be there."""
    flags = np.zeros(meta.width, bool)
    for item in (items := _items(",".join(_items(choice)))):
        span = re.fullmatch(r"(?i:chr)?(\d\d?)-(\d\d?)", item)
        flags |= _on(view, meta, [str(each) for each in range(int(span[1]), int(span[2]) + 1)] if span else [item])
    return flags, ",".join(items)


def by_range(view: str, meta: ViewMeta, choice: Any) -> Chosen:
    flags, positions = np.zeros(meta.width, bool), meta.features["position"].to_numpy()
    for item in (
        items := _items(re.sub(r"(?<=\d),(?=\d{3}\b(?!:))", "", choice) if isinstance(choice, str) else choice)
    ):
        if not (parts := _RANGE.fullmatch(item.replace(",", ""))):
            raise InputError(f"{item!r} is not a range. Write it as 6:25000000-34000000 or 6:25Mb-34Mb.")
        units = (parts[3] or parts[5] or "").lower(), (parts[5] or "").lower()
        start, end = (
            round(float(number) * _UNITS[unit]) for number, unit in zip(parts.group(2, 4), units, strict=True)
        )
        if end < start:
            raise InputError(f"The range {item!r} ends before it starts.")
        flags |= _on(view, meta, [parts[1]]) & (positions >= max(start, 1)) & (positions <= end)
    return flags, ",".join(items)


def _on(view: str, meta: ViewMeta, chromosomes: list[str]) -> np.ndarray:
    codes, distinct = pd.factorize(meta.features["chromosome"])
    ours, wanted = common_names(pd.Series(distinct), pd.Series(chromosomes, dtype=object))
    if not (found := np.isin(ours, wanted)).any():
        named = "-".join(dict.fromkeys(chromosomes[:1] + chromosomes[-1:]))
        raise InputError(f"View {view!r} has no chromosome {named}. It has {', '.join(map(str, distinct[:30]))}.")
    return found[codes]


def by_mask(view: str, meta: ViewMeta, choice: Any) -> Chosen:
    from coreg_dask.readers.masks import masked_features

    if not isinstance(choice, str | os.PathLike):
        raise InputError(f"`mask` takes the path of one image for view {view!r}, and got a {type(choice).__name__}.")
    path = Path(choice).expanduser()
    return masked_features(path, meta.kind, meta.features, meta.geometry), path.name


def by_region(view: str, meta: ViewMeta, choice: Any) -> Chosen:
    """FILE:NAME,NAME keeps these regions of a file, and FILE alone all of them."""
    from coreg_dask.readers.regions import read_region_file

    if not isinstance(choice, str | os.PathLike):
        raise InputError("`regions` takes a file and its regions as text, such as 'aal.nii.gz:Hippocampus_*'.")
    text = os.fspath(choice)
    ends = (colon.start() for colon in re.finditer(":", text) if _is_file(text[: colon.start()]))
    file = text[: next(ends, len(text))]
    names = text[len(file) + 1 :]
    regions = read_region_file(file, view, meta.kind, meta.features, meta.geometry)
    rows = _fitting(regions.table["region"].tolist(), names or "*", f"{Path(file).name} has no region in view {view!r}")
    return regions.members[rows].sum(axis=0) > 0, Path(file).name + (f":{names}" if names else "")


def by_name(view: str, meta: ViewMeta, choice: Any) -> Chosen:
    flags, words = listed(meta.features.index, choice, f"features of view {view!r}")
    return flags, choice if isinstance(choice, str) and words.endswith("listed") else words


def listed(names: pd.Index, choice: Any, what: str) -> Chosen:
    """A file may name some that are absent, as a list from elsewhere does. Names that are typed must all be there."""
    negated, choice = _negated(choice)
    flags = np.zeros(len(names), bool)
    if isinstance(choice, os.PathLike) or (isinstance(choice, str) and _is_file(choice)):
        given = _names_in_file(Path(choice).expanduser(), names)
        if not (flags := names.isin(given)).any():
            raise InputError(f"{choice} lists none of the {what}. It has {given[-1]!r}, and they include {names[0]!r}.")
        words = f"{Path(choice).name}, of whose {len(set(given)):,} names {flags.sum():,} were found"
    elif isinstance(choice, str):
        flags[_fitting(names.tolist(), choice, f"There is no such file, and none of the {what} is")] = True
        words = f"{flags.sum():,} listed"
    else:
        given = _items(choice)
        if len(absent := pd.Index(given).difference(names, sort=False)):
            raise InputError(f"{len(absent):,} of those listed are not among the {what}, such as {absent[0]!r}.")
        flags, words = names.isin(given), f"{len(set(given)):,} listed"
    return (~flags, f"not {words}") if negated else (flags, words)


def _is_file(text: str) -> bool:
    """`Path.is_file` raises for text that is too long for a file's name."""
    return os.path.isfile(Path(text).expanduser())  # noqa: PTH113


def _fitting(names: list[str], patterns: str, complaint: str) -> list[int]:
    found = []
    for pattern in [patterns] if patterns in names else _items(patterns):
        if not (rows := matching(names, pattern)):
            raise InputError(f"{complaint} named {pattern!r}. The names include {', '.join(names[:5])}.")
        found += rows
    return found


def _names_in_file(path: Path, names: pd.Index) -> list[str]:
    """One name on each line, or the column of a table that has most of them, or FID and IID as PLINK lists them."""
    cells = read_table(path, header=False)
    if not _HEADINGS.isdisjoint(map(bare_name, cells.iloc[0])) and len(cells) > 1:
        cells = cells.iloc[1:]
    columns = [cells[column] for column in cells]
    if len(columns) > 1:
        columns = [columns[1], columns[0], *columns[2:], columns[0] + "_" + columns[1], columns[0] + " " + columns[1]]
    return max(columns, key=lambda column: names.isin(column).sum()).tolist()


def _or_others(choose: Callable[[str, ViewMeta, Any], Chosen]) -> Callable[[str, ViewMeta, Any], Chosen]:
    def choose_or_exclude(view: str, meta: ViewMeta, choice: Any) -> Chosen:
        negated, choice = _negated(choice)
        flags, words = choose(view, meta, choice)
        return (~flags, f"not {words}") if negated else (flags, words)

    return choose_or_exclude


def _has_positions(meta: ViewMeta) -> bool:
    return meta.kind == "genotypes" or (meta.kind == "table" and {"chromosome", "position"} <= set(meta.features))


CHOOSERS: dict[str, tuple[Callable[[str, ViewMeta, Any], Chosen], Callable[[ViewMeta], bool]]] = {
    "chromosomes": (_or_others(by_chromosome), _has_positions),
    "ranges": (_or_others(by_range), _has_positions),
    "mask": (_or_others(by_mask), lambda meta: bool(meta.geometry)),
    "regions": (_or_others(by_region), lambda meta: True),
    "features": (by_name, lambda meta: True),
}
"""For each option of `Study.select`, its function, and the test of whether a view allows it."""
