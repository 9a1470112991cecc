"""Which map belongs to whom: from file names, from a phenotype column, or from a list beside a 4D file."""

import re
from collections.abc import Sequence
from pathlib import Path

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Subjects
from coreg_dask.readers.layout import ID_NAMES, bare_name
from coreg_dask.readers.paths import expand
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.tables import read_table

_SUFFIX = re.compile(
    r"(\.(func|shape|[dp]scalar|[dp]tseries))?\.(nii|img|hdr|mgh|mgz|gii)(\.gz|\.bz2)?$", re.IGNORECASE
)
_BIDS_SUBJECT = re.compile(r"(?<![A-Za-z0-9])sub-[A-Za-z0-9]+")


def from_pattern(pattern: str) -> tuple[Subjects, list[Path]]:
    """The ID is what `{id}` stands for, or else the BIDS label `sub-...`, or else the name without its suffix."""
    if "{id}" in pattern and not re.search(r"(?<!\*)\{id}(?!\*)", pattern):
        raise InputError(
            f"In {pattern}, nothing shows where the ID ends and `*` begins. Write what stands between them."
        )
    found = {path: subject for path, subject in expand(pattern, "{id}").items() if _SUFFIX.search(path.name)}
    pairs = {_SUFFIX.sub("", str(path)) for path in found if ".img" in map(str.lower, path.suffixes[-2:])}
    headers = {
        path for path in found if ".hdr" in map(str.lower, path.suffixes) and _SUFFIX.sub("", str(path)) in pairs
    }
    named = [(subject or _subject_in_name(path), path) for path, subject in found.items() if path not in headers]
    if not named:
        raise InputError(f"No image matches {pattern}. Quote the pattern, as in 'maps/{{id}}_con.nii.gz'.")
    ids, paths = map(list, zip(*named, strict=True))
    return Subjects(pattern, ids, places=[str(path) for path in paths]), paths


def _subject_in_name(path: Path) -> str:
    labels = _BIDS_SUBJECT.findall(path.as_posix())
    return labels[-1] if labels else _SUFFIX.sub("", path.name)


def from_column(everyone: Subjects, cells: Sequence[str], folder: Path, origin: str) -> tuple[Subjects, list[Path]]:
    """A relative path starts from the table's folder, or from the working folder if it is only found there."""
    rows = [row for row, cell in enumerate(cells) if cell]
    if not rows:
        raise InputError(f"{origin} holds no paths.")
    owners: dict[Path, str] = {}
    paths = []
    for row in rows:
        given = Path(cells[row].replace("\\", "/")).expanduser()
        beside = folder / given
        path = given if given.exists() and not beside.exists() else beside
        if (file := path.resolve()) in owners:
            raise InputError(f"In {origin}, {owners[file]!r} and {everyone.ids[row]!r} share the map {given}.")
        owners[file] = everyone.ids[row]
        paths.append(path)
    families = [everyone.families[row] for row in rows] if everyone.families else None
    return Subjects(origin, list(owners.values()), families), paths


def from_list(path: Path, options: TableOptions) -> Subjects:
    """One ID on each line, or a table with a header, in the order of the maps."""
    encoding = options.encoding
    cells = read_table(path, header=False, encoding=encoding)
    if cells.shape[1] == 2 and cells.iloc[0][1].isdigit():  # No header: the separator may be a space within the IDs.
        lines = read_table(path, header=False, delimiter="\t", encoding=encoding)
        cells = lines if lines[0].str.fullmatch(r"[^,;|]+ [^,;|]+").all() else cells
    headings = {*ID_NAMES, bare_name(options.id_column or "id")}
    if cells.shape[1] > 1 or not headings.isdisjoint(map(bare_name, cells[0])):
        return SubjectTable(path, options).subjects
    return Subjects(str(path), cells[0].tolist(), places=[f"line {line}" for line in cells.index])
