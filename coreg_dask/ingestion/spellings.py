"""Telling that two IDs are one person's, spelled by different tools."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable

from coreg_dask.readers.cells import is_date

_RUNS = re.compile(r"\d+|[^\W\d_]+")
_NO_DIGIT = re.compile(r"\D")
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?e\+\d\d", re.IGNORECASE)
_ADDED = re.compile(r"^sub[-_]|^x(?=\d)|(?<=\d)\.0+$")  # by BIDS, by R's column names, and by spreadsheets
_TELLING_LENGTH = 6  # Two IDs seldom share so many characters by chance.


def canonical(subject: str) -> str:
    """The same text: macOS decomposes the accents of file names, and a shell ends a folder's name with a slash."""
    return unicodedata.normalize("NFC", subject).rstrip("/\\") or subject


def core(subject: str) -> str:
    """An ID without letter case, accents, punctuation, leading zeros and what tools add. 1-11 and 11-1 stay apart."""
    if subject.isdecimal():
        return subject.lstrip("0")
    if _SCIENTIFIC.fullmatch(subject):
        return f"{float(subject.replace(',', '.')):.0f}"
    text = re.sub(r"^(\d+\.\d*[1-9])0+$", r"\1", _plain(subject))
    runs = [(run.lstrip("0") or "0") + " " if run.isdecimal() else run for run in _RUNS.findall(text)]
    return "-" * text.startswith("-") + "".join(runs).strip() or subject


def letters_and_digits(subject: str) -> str:
    """What is left of an ID in a BIDS label."""
    return subject if subject.isdecimal() else "".join(_RUNS.findall(_plain(subject)))


def _plain(subject: str) -> str:
    if not subject.isascii():
        subject = "".join(each for each in unicodedata.normalize("NFKD", subject) if not unicodedata.combining(each))
    return _ADDED.sub("", subject.casefold())


def pairs_by(
    keys: Callable[[str], Iterable[str]],
    ours: Collection[str],
    theirs: Collection[str],
    their_keys: Callable[[str], Iterable[str]] | None = None,
) -> list[tuple[str, str]]:
    """The IDs that share a key, one to one, if that is plainly no chance: the key is long, or most IDs pair up so."""
    sides = [(ours, keys), (theirs, their_keys or keys)]
    owners: dict[str, tuple[set[str], set[str]]] = {}
    for turn, side in enumerate(sorted((0, 1), key=lambda side: len(sides[side][0]))):
        subjects, function = sides[side]
        for subject in subjects:
            for key in function(subject):
                if not turn or key in owners:  # One side may be a whole biobank.
                    owners.setdefault(key, (set(), set()))[side].add(subject)
    shared = {key: (*first, *second) for key, (first, second) in owners.items() if len(first) == len(second) == 1}
    most = 2 * len(shared) >= min(len(ours), len(theirs))
    telling = 1 if most and len(shared) > 2 else 3 if most else _TELLING_LENGTH
    return [(first, second) for key, (first, second) in shared.items() if len(key) >= telling]


def pairs_within(short: Collection[str], long: Collection[str]) -> list[tuple[str, str]]:
    """IDs that the others hold with something before or after, such as S01 and S01_visit1."""

    def parts(subject: str) -> list[str]:
        if subject.isdecimal():
            return []
        runs = _RUNS.findall(_plain(subject))[:12]
        return [core("-".join(runs[a:b])) for a in range(len(runs)) for b in range(a + 1, len(runs) + 1)]

    return [] if "".join(long).isdecimal() else pairs_by(lambda subject: [core(subject)], short, long, parts)


def pairs_of_digits(ours: Collection[str], theirs: Collection[str]) -> list[tuple[str, str]]:
    """IDs that differ only in their letters, as after a change of prefix or of encoding."""
    return pairs_by(lambda subject: [_NO_DIGIT.sub("", subject).lstrip("0")], ours, theirs)


def is_damaged(subject: str) -> bool:
    """A spreadsheet turns long numbers into 1.23E+11, and 1-2 into a date."""
    return not subject.isdecimal() and (bool(_SCIENTIFIC.fullmatch(subject)) or is_date(subject))
