"""Finding genotype files, and choosing each one's reader."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from coreg_dask.errors import InputError
from coreg_dask.readers.bed import BedReader
from coreg_dask.readers.bgen import BgenReader
from coreg_dask.readers.block import Subjects, ViewReader
from coreg_dask.readers.paths import expand
from coreg_dask.readers.pgen import PgenReader
from coreg_dask.readers.plink_tables import PEDIGREES
from coreg_dask.readers.raw import RawReader
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.vcf import VcfReader
from coreg_dask.readers.vcz import VczReader

_WITH_LISTS: dict[str, Callable[[Path, bool, Subjects | None], ViewReader]] = {
    ".bed": BedReader,
    ".pgen": PgenReader,
    ".bgen": BgenReader,
}
_WITH_IDS: dict[str, Callable[[Path, bool], ViewReader]] = {
    ".vcf": VcfReader,
    ".vcf.gz": VcfReader,
    ".vcf.bgz": VcfReader,
    ".bcf": VcfReader,
    ".raw": RawReader,
    ".raw.gz": RawReader,
    ".vcz": VczReader,
    ".zarr": VczReader,
}
_READERS = (*_WITH_LISTS, *_WITH_IDS)
_MAIN_FILES = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen"}
_CHROMOSOME = r"(?i:(?:chr)?(?:\d+|[XYZW]|XY|MT?|PAR[12]))"


def genotype_readers(
    patterns: Sequence[str | os.PathLike[str]], *, hard_calls: bool = False, sample: Path | None = None
) -> list[tuple[int, ViewReader]]:
    """A reader for each file, with its pattern's number. `sample` lists the subjects of them all."""
    found = [(at, path) for at, pattern in enumerate(patterns) for path in _find(os.fspath(pattern))]
    paths = [path for _, path in found]
    if len({path.resolve() for path in paths}) < len(paths) or not paths:
        raise InputError(f"Name each genotype file once; got {', '.join(map(str, paths)) or 'none'}.")
    if sample and (sample.suffix.lower() not in PEDIGREES or not _WITH_LISTS.keys() >= set(map(_suffix, paths))):
        raise InputError(f"`sample` is a {' or '.join(PEDIGREES)} file for {' or '.join(_WITH_LISTS)} files.")
    listed = SubjectTable(sample, TableOptions()).subjects if sample else None

    def reader(path: Path, suffix: str) -> ViewReader:
        return (
            _WITH_IDS[suffix](path, hard_calls)
            if suffix in _WITH_IDS
            else _WITH_LISTS[suffix](path, hard_calls, listed)
        )

    return [(at, reader(path, _suffix(path))) for at, path in found]


def _suffix(path: Path) -> str:
    return next((suffix for suffix in _READERS if path.name.lower().endswith(suffix)), "")


def _find(pattern: str) -> list[Path]:
    """Take a file, a pattern, or the prefix that PLINK takes."""
    stem, suffix = os.path.splitext(pattern)  # noqa: PTH122
    main = _MAIN_FILES.get(suffix.lower(), suffix)
    pattern = stem + (main.upper() if suffix.isupper() else main)
    matches = expand(pattern, "{chr}", _CHROMOSOME)
    paths = [path for path in matches if _suffix(path)]
    for spell in (str.lower, str.upper):
        paths = paths or [path for each in _READERS for path in expand(pattern + spell(each), "{chr}", _CHROMOSOME)]
    if not paths:
        problem = "is not named as a known format" if matches else "matches no file"
        raise InputError(f"{pattern} {problem}. Genotypes are read from {', '.join(_READERS)}.")
    if len(formats := sorted(set(map(_suffix, paths)))) > 1:
        raise InputError(f"{pattern} matches files of several formats ({', '.join(formats)}). Add the suffix to read.")
    return paths
