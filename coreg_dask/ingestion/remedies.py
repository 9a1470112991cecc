"""Why subjects do not match, and the control that would mend it. This only runs on the way to a refusal."""

from collections.abc import Collection, Mapping, Sequence

from coreg_dask.errors import InputError
from coreg_dask.ingestion import spellings
from coreg_dask.readers.block import Subjects
from coreg_dask.readers.layout import bare_name

_VISITS = ("vis", "event", "ses", "wave", "time", "instance", "type")
_MOST_VISITS = 50
_EXACT = "`match_ids='exact'` if these are different people"


def repeated(source: Subjects, subject: str, rows: Sequence[int]) -> InputError:
    places = " and ".join(source.places[row] if source.places else f"position {row + 1}" for row in rows[:2])
    remedy = "Keep one of them."
    if columns := source.columns():
        unique = [name for name, cells in columns.items() if len(set(cells)) == len(cells)]
        if condition := _one_visit(source.ids, columns):
            remedy = f"If the rows are visits, choose one, as in `where={condition!r}`."
        elif unique and 2 * len(set(source.ids)) < len(source.ids):
            name = min(unique, key=lambda name: columns[name][-1].replace(".", "").lstrip("-").isdecimal())
            remedy = f"If another column holds the IDs, name it, as in `id_column={f'{source.label}:{name}'!r}`."
        else:
            remedy = "Choose among the rows with `where`, or pass over a line with `skip_rows`."
    elif source.places and not source.places[0].startswith("line"):
        remedy = "Write the session or run that is wanted into the pattern."
    return InputError(f"Subject {subject!r} appears more than once in {source.origin}: {places}. {remedy}")


def _one_visit(ids: Sequence[str], columns: Mapping[str, Sequence[str]]) -> str | None:
    """A condition that leaves each of most subjects one row."""
    found = []
    for name, cells in columns.items():
        by_value: dict[str, list[str]] = {}
        for subject, cell in zip(ids, cells, strict=True):
            by_value.setdefault(cell, []).append(subject)
        value, subjects = max(by_value.items(), key=lambda item: len(item[1]))
        if len(by_value) <= _MOST_VISITS and 1 < len(subjects) == len(set(subjects)) >= len(set(ids)) / 2:
            is_visit = any(word in bare_name(name) for word in _VISITS)
            found.append((not is_visit, len(by_value), f"{name}={value}"))
    return min(found)[2] if found else None


def headless(table: Subjects, column: str) -> InputError:
    number = list(table.headings[1:]).index(column) + 1
    return InputError(
        f"{table.origin} has no header, or not where it was sought: the heading {column!r} is a subject's ID. Give "
        f"`header_row={f'{table.label}:0'!r}` and `id_column={f'{table.label}:column_{number}'!r}`, or the number of "
        "the header's line."
    )


def elsewhere(ours: Subjects, theirs: Subjects) -> InputError | None:
    """Look for one side's IDs in the other's header and columns."""
    start = f"{ours.origin} and {theirs.origin} have no IDs in common."
    for table, other in ((theirs, ours), (ours, theirs)):
        if _shared(table.headings, other.ids) > 1:
            return InputError(f"{start} {table.label} has a column for each subject: give `transpose={table.label!r}`.")
    sides = {"id_column": (theirs, ours), "match_by": (ours, theirs)}
    for option, (table, other) in sides.items():
        counts = {name: _shared(cells, other.ids) for name, cells in table.columns().items()}
        name = max(counts, key=counts.__getitem__, default="")
        if name and 2 * counts[name] > min(len(set(ours.ids)), len(set(theirs.ids))):
            if name in other.ids:
                return headless(table, name)
            loose = "" if set(table.columns()[name]) & set(other.ids) else " and `match_ids='loose'`"
            return InputError(
                f"{start} Column {name!r} of {table.label} holds the IDs of {other.label}: give "
                f"`{option}={f'{theirs.label}:{name}'!r}`{loose}."
            )
    return None


def _shared(cells: Collection[str], ids: Collection[str]) -> int:
    return len(set(map(spellings.core, set(cells))) & set(map(spellings.core, ids)))


def respelled(ours: Subjects, theirs: Subjects, first: str, second: str) -> InputError:
    return InputError(
        f"{_pair(ours, theirs, first, second)} Give `match_ids='loose'` to ignore leading zeros, a 'sub-' prefix, "
        f"punctuation, accents and letter case, or {_EXACT}."
    )


def paired_up(ours: Subjects, our_ids: list[str], theirs: Subjects, their_ids: list[str]) -> InputError | None:
    """Say so if the IDs that are left over on the two sides plainly belong together."""
    for source, own, other in ((theirs, their_ids, our_ids), (ours, our_ids, their_ids)):
        for short, long in spellings.pairs_within(other, own):
            pair = (short, long) if source is theirs else (long, short)
            pattern = long.replace(short, "{id}", 1) if short in long else "{id}*"
            return InputError(
                f"{_pair(ours, theirs, *pair)} Show which part is the ID, as in "
                f"`id_pattern={f'{source.label}:{pattern}'!r}`, or give {_EXACT}."
            )
        if (damaged := next(filter(spellings.is_damaged, own), None)) and not any(map(spellings.is_damaged, other)):
            return InputError(
                f"{source.origin} has the ID {damaged!r}, which a spreadsheet has made of another, such as "
                f"{other[0]!r}. Save the table again with its IDs as text, or give {_EXACT}."
            )
    for pair in spellings.pairs_of_digits(our_ids, their_ids):
        return InputError(
            f"{_pair(ours, theirs, *pair)} Correct the IDs or the `encoding`, show each side's prefix with "
            f"`id_pattern`, or give {_EXACT}."
        )
    return None


def _pair(ours: Subjects, theirs: Subjects, first: str, second: str) -> str:
    return f"IDs are spelled differently: {ours.origin} has {first!r}, and {theirs.origin} has {second!r}."
