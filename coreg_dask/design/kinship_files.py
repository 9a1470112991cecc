"""Kinship as KING, PLINK 2 and GCTA write it."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from coreg_dask.association.kinship import LARGEST_BLOCK, RelatedPairs
from coreg_dask.errors import InputError
from coreg_dask.readers.block import reading
from coreg_dask.readers.cells import MISSING
from coreg_dask.readers.tables import Table

_LEAST = 0.05  # Of a large matrix, and of KING's estimates, anything less is taken for unrelated.


def read_kinship(file: str | Path, subjects: pd.Index) -> RelatedPairs:
    """Read a .kin or .kin0 table, or a .grm.bin, .grm.gz or .grm.sp beside its .grm.id. Pairs number `subjects`."""
    path = Path(file).expanduser()
    stem, grm, kind = path.name.lower().rpartition(".grm")
    with reading(path):
        if grm:
            ids = path.with_name(f"{path.name[: len(stem)]}.grm.id")
            with reading(ids):
                people = pd.read_csv(ids, sep=r"\s+", header=None, dtype=str, comment="#", keep_default_na=False)
            pairs = _grm(path, kind, len(people))
        else:
            people, pairs = _king(path)
    number = subjects.get_indexer(people.iloc[:, -1])
    number = np.where(number < 0, subjects.get_indexer(people.iloc[:, 0] + "_" + people.iloc[:, -1]), number)
    if len(people) and (number < 0).all():
        raise InputError(
            f"{path} and the study have no IDs in common: they start with {people.iloc[0, -1]!r} and {subjects[0]!r}."
        )
    return pairs.renumbered(number)


def _grm(path: Path, kind: str, count: int) -> RelatedPairs:
    least = -np.inf if count <= LARGEST_BLOCK else _LEAST
    if kind == ".bin":
        values = np.memmap(path, "<f4", "r")
        if len(values) != count * (count + 1) // 2:
            raise ValueError(f"it has {len(values):,} values, and its .grm.id names {count:,} subjects")
        rows = [np.flatnonzero(values[i * (i + 1) // 2 :][: i + 1] > least) for i in range(count)]
        first, second = np.arange(count).repeat([len(row) for row in rows]), np.concatenate(rows)
        return RelatedPairs(first, second, np.asarray(values[first * (first + 1) // 2 + second]))
    if kind not in (".gz", ".sp", ""):
        raise InputError(f"{path} holds no relatedness. Give the .grm.bin, .grm.gz or .grm.sp file.")
    with pd.read_csv(path, sep=r"\s+", header=None, chunksize=10**6) as chunks:
        table = pd.concat([chunk[chunk.iloc[:, -1] > least] for chunk in chunks])
    first, second = (table[column].to_numpy(int) - (kind != ".sp") for column in (0, 1))  # .grm.sp counts from 0.
    return RelatedPairs(first, second, table.iloc[:, -1].to_numpy(np.float32))


def _king(path: Path) -> tuple[pd.DataFrame, RelatedPairs]:
    """Only the related pairs are kept, since a table of all pairs can be far larger than memory."""
    rows = Table(path, header=False).rows()  # A table of no pairs is a header alone.
    _, header = next(rows)
    names = [re.sub(r"[\W_]", "", name).upper().replace("IID", "ID") for name in header]
    if not {"ID1", "ID2", "KINSHIP"} <= set(names):
        raise InputError(f"{path} lacks the columns ID1, ID2 and Kinship of a KING table, and is no GCTA .grm file.")
    people: dict[tuple[str, str], int] = {}
    pairs = []
    for line, cells in rows:
        if cells == header:
            continue
        row = dict(zip(names, cells, strict=True))
        sides = [(row.get(f"FID{k}", row.get("FID", "0")), row[f"ID{k}"]) for k in "12"]
        first, second = (people.setdefault(side, len(people)) for side in sides)
        if (relatedness := 2 * _coefficient(row["KINSHIP"], f"{path}, line {line}")) > _LEAST:
            pairs.append((first, second, relatedness))
    columns = np.reshape(pairs, (-1, 3)).T
    found = RelatedPairs(columns[0].astype(int), columns[1].astype(int), columns[2].astype(np.float32))
    return pd.DataFrame(list(people), columns=["family", "id"]), found


def _coefficient(cell: str, place: str) -> float:
    """PLINK writes nan or -inf where it cannot tell. No coefficient reaches 1, so a comma is a decimal mark."""
    with suppress(ValueError):
        if not (value := float("nan" if cell.lower() in MISSING else cell.replace(",", "."))) >= 1:
            return value
    raise InputError(f"{place} has {cell!r} for a kinship coefficient, which is a number below 1.")
