"""Choosing a genotype file's reader, and joining one file per chromosome into one view."""

import os
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.bed import BedReader
from coreg_dask.readers.bgen import BgenReader
from coreg_dask.readers.block import Budget, Stream, Subjects, ViewReader
from coreg_dask.readers.paths import expand
from coreg_dask.readers.pgen import PgenReader
from coreg_dask.readers.raw import RawReader
from coreg_dask.readers.variants import variant_names
from coreg_dask.readers.vcf import VcfReader
from coreg_dask.readers.vcz import VczReader

_READERS: dict[str, Callable[[Path, bool], ViewReader]] = {
    ".bed": BedReader,
    ".pgen": PgenReader,
    ".vcf": VcfReader,
    ".vcf.gz": VcfReader,
    ".vcf.bgz": VcfReader,
    ".bcf": VcfReader,
    ".bgen": BgenReader,
    ".raw": RawReader,
    ".raw.gz": RawReader,
    ".vcz": VczReader,
    ".zarr": VczReader,
}
_MAIN_FILES = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen"}
_CHROMOSOME = r"(?i:(?:chr)?(?:\d+|[XYZW]|XY|MT?|PAR[12]))"


class GenotypeReader:
    """One or more files, read in turn. Its subjects are those who are in every file."""

    def __init__(self, patterns: Sequence[str | os.PathLike[str]], *, hard_calls: bool = False) -> None:
        paths = [path for pattern in patterns for path in _find(os.fspath(pattern))]
        if len({path.resolve() for path in paths}) < len(paths) or not paths:
            raise InputError(f"Name each genotype file once; got {', '.join(map(str, paths)) or 'none'}.")
        self._readers = [_READERS[_suffix(path)](path, hard_calls) for path in paths]
        self.subjects, self._rows = _shared_subjects([reader.subjects for reader in self._readers])

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        parts = [reader.stream(own[rows], budget) for reader, own in zip(self._readers, self._rows, strict=True)]
        width = None if any(part.width is None for part in parts) else sum(part.width or 0 for part in parts)
        blocks = chain.from_iterable(part.blocks for part in parts)
        return Stream(blocks, width, max(part.itemsize for part in parts), variant_names)


def _suffix(path: Path) -> str:
    return next((suffix for suffix in _READERS if path.name.lower().endswith(suffix)), "")


def _find(pattern: str) -> list[Path]:
    """Take a file, a pattern, or the prefix that PLINK takes."""
    stem, suffix = os.path.splitext(pattern)  # noqa: PTH122
    pattern = stem + _MAIN_FILES.get(suffix, suffix)
    matches = expand(pattern, "{chr}", _CHROMOSOME)
    paths = [path for path in matches if _suffix(path)]
    paths = paths or [path for suffix in _READERS for path in expand(pattern + suffix, "{chr}", _CHROMOSOME)]
    if not paths:
        problem = "is not named as a known format" if matches else "matches no file"
        raise InputError(f"{pattern} {problem}. Genotypes are read from {', '.join(_READERS)}.")
    if len(formats := sorted(set(map(_suffix, paths)))) > 1:
        raise InputError(f"{pattern} matches files of several formats ({', '.join(formats)}). Add the suffix to read.")
    return paths


def _shared_subjects(files: list[Subjects]) -> tuple[Subjects, list[np.ndarray]]:
    """Return the subjects of all the files, and their positions in each."""
    first = files[0]
    if all((file.ids, file.families) == (first.ids, first.families) for file in files):
        return first, [np.arange(len(first.ids))] * len(files)
    by_family = all(file.families for file in files) and any(len(set(file.ids)) < len(file.ids) for file in files)
    positions = [file.positions(by_family) for file in files]
    shared = [key for key in positions[0] if all(key in other for other in positions)]
    if not shared:
        raise InputError(f"No subject is in every one of {', '.join(file.origin for file in files)}.")
    rows = [np.array([position[key] for key in shared]) for position in positions]
    families = [first.families[row] for row in rows[0]] if first.families else None
    return Subjects(first.origin, [first.ids[row] for row in rows[0]], families), rows
