"""Matching the subjects of each input to the phenotypes, by ID as text and never by position."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.ingestion import remedies
from coreg_dask.ingestion.spellings import canonical, core, letters_and_digits, pairs_by
from coreg_dask.readers.block import Subjects


class Matcher:
    """`mode` settles IDs that differ only in spelling: "loose" joins them, "exact" parts them, and None refuses.

    If an IID repeats in different families of any of the `sources`, subjects are told apart, and named, by FID_IID.
    """

    def __init__(self, sources: Iterable[Subjects], mode: str | None) -> None:
        if mode not in (None, "exact", "loose"):
            raise InputError(f"IDs are matched as 'exact' or 'loose', not {mode!r}.")
        self._mode = mode
        self._ambiguous = {subject for source in sources for subject in _in_several_families(source)}
        self.notes: list[str] = []

    def keys(self, source: Subjects) -> list[str]:
        return source.keys(bool(self._ambiguous))

    def rows(self, phenotypes: Subjects, other: Subjects) -> np.ndarray:
        """Each row of the phenotypes' row in the other input, or -1. An ID may only repeat if it matches nothing."""
        our_keys, their_keys = (_canonical(self.keys(source)) for source in (phenotypes, other))
        ours, theirs = _positions(our_keys), _positions(their_keys)
        link = {ours[key]: row for key, row in theirs.items() if key in ours}
        if len(link) < min(len(ours), len(theirs)):
            self._link_other_spellings(link, phenotypes, ours, other, theirs)
        if not link:
            examples = (", ".join(map(repr, keys[:3])) or "none" for keys in (our_keys, their_keys))
            raise remedies.elsewhere(phenotypes, other) or InputError(
                f"{phenotypes.origin} and {other.origin} have no IDs in common. The first has {next(examples)}, and "
                f"the second has {next(examples)}. If a table's IDs are in another column, give `id_column`."
            )
        _require_once(phenotypes, our_keys, len(ours), link.keys())
        _require_once(other, their_keys, len(theirs), link.values())
        for table, own, others in ((phenotypes, ours, theirs), (other, theirs, ours)):
            if table.headings and table.headings[0] in others and table.headings[0] not in own:
                raise remedies.headless(table, table.headings[0])
        rows = np.full(len(our_keys), -1)
        rows[list(link)] = list(link.values())
        return rows

    def _link_other_spellings(
        self, link: dict[int, int], phenotypes: Subjects, ours: dict[str, int], other: Subjects, theirs: dict[str, int]
    ) -> None:
        def spare(positions: dict[str, int], taken: Iterable[int]) -> dict[str, int]:
            rows = set(taken)
            return {key: row for key, row in positions.items() if row not in rows}

        our_names, their_names = ours, theirs
        if not other.families and (self._ambiguous or "_" in "".join(theirs)):
            our_names = self._exported(phenotypes, spare(ours, link).values()) | ours
        elif other.families and not phenotypes.families and (self._ambiguous or "_" in "".join(ours)):
            their_names = self._exported(other, spare(theirs, link.values()).values()) | theirs
        linked = set(link.values())
        for key, row in their_names.items():
            if key in our_names and row not in linked and our_names[key] not in link:
                link[our_names[key]] = row
                linked.add(row)
        if self._mode == "exact":
            return
        link |= self._loose_link(phenotypes, spare(our_names, link), other, spare(their_names, link.values()))
        ours, theirs = spare(ours, link), spare(theirs, link.values())
        for first, second in pairs_by(lambda key: [letters_and_digits(key)], ours, theirs):
            if self._mode is None:
                raise remedies.respelled(phenotypes, other, first, second)
            link[ours.pop(first)] = theirs.pop(second)
        if ours and theirs and (error := remedies.paired_up(phenotypes, list(ours), other, list(theirs))):
            if not link:
                raise remedies.elsewhere(phenotypes, other) or error
            if self._mode is None:
                raise error
            self.notes.append(
                f"Some IDs of {other.label} resemble IDs of the phenotypes, and were still taken for other people's. "
                "Compare those who were left out."
            )

    def _exported(self, source: Subjects, rows: Iterable[int]) -> dict[str, int]:
        """How a file with one ID field may name these subjects. PLINK exports FID_IID, with a FID of 0 or the IID."""
        spellings: dict[str, int] = {}
        for row in rows:
            subject = source.ids[row]
            plain = () if subject in self._ambiguous else (subject, f"0_{subject}", f"{subject}_{subject}")
            joined = [f"{source.families[row]}_{subject}"] if source.families else []
            spellings |= dict.fromkeys((*plain, *joined), row)
        return spellings

    def _loose_link(
        self, phenotypes: Subjects, ours: dict[str, int], other: Subjects, theirs: dict[str, int]
    ) -> dict[int, int]:
        by_core: dict[str, list[str]] = {}
        for key in ours if theirs else ():
            by_core.setdefault(core(key), []).append(key)
        link: dict[int, int] = {}
        for key, row in theirs.items():
            if not (alike := by_core.get(core(key))):
                continue
            if self._mode is None:
                raise remedies.respelled(phenotypes, other, alike[0], key)
            if len(candidates := sorted({ours[each] for each in alike})) > 1:
                raise remedies.repeated(phenotypes, key, candidates)
            if link.setdefault(candidates[0], row) != row:
                raise remedies.repeated(other, alike[0], [link[candidates[0]], row])
        return link


def _in_several_families(source: Subjects) -> list[str]:
    if not source.families or len(set(source.ids)) == len(source.ids):
        return []
    counts = Counter(subject for _, subject in set(zip(source.families, source.ids, strict=True)))
    return [subject for subject, count in counts.items() if count > 1]


def _canonical(keys: list[str]) -> list[str]:
    text = "".join(keys)
    return keys if text.isascii() and "/" not in text and "\\" not in text else list(map(canonical, keys))


def _positions(keys: list[str]) -> dict[str, int]:
    """Each key's first row, in the order of the rows. An empty key is nobody's."""
    first: dict[str, int] = {}
    for row, key in enumerate(keys):
        first.setdefault(key, row)
    first.pop("", None)
    return first


def _require_once(source: Subjects, keys: list[str], distinct: int, rows: Iterable[int]) -> None:
    if distinct < len(keys):
        counts = Counter(keys)
        for key in (keys[row] for row in sorted(rows) if counts[keys[row]] > 1):
            raise remedies.repeated(source, key, [row for row, each in enumerate(keys) if each == key])
