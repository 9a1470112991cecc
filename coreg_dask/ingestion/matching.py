"""Matching the subjects of each input to the phenotypes, by ID as text and never by position."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Subjects


class Match(NamedTuple):
    """The subjects who are in the phenotypes and in a view, in the phenotypes' order, and why the others are left out.

    `view_rows` holds each subject's row in each view's input, or -1 where they are not in it.
    """

    ids: list[str]
    phenotype_rows: np.ndarray
    view_rows: dict[str, np.ndarray]
    reasons: dict[str, str]


def match_subjects(
    phenotypes: Subjects, views: Mapping[str, Subjects], mode: str | None, *, complete: bool = False
) -> Match:
    """`mode` settles IDs that differ only in spelling: "loose" joins them, "exact" parts them, and None refuses."""
    if mode not in (None, "exact", "loose"):
        raise InputError(f"IDs are matched as 'exact' or 'loose', not {mode!r}.")
    with_families = [source for source in (phenotypes, *views.values()) if source.families]
    ambiguous = {subject for source in with_families for subject, count in Counter(source.ids).items() if count > 1}
    keys = list(phenotypes.positions(bool(ambiguous)))
    links = {name: _link(phenotypes, view, ambiguous, mode) for name, view in views.items()}
    reasons = {}
    for row, key in enumerate(keys):
        lacking = [name for name, link in links.items() if row not in link]
        if lacking and (complete or len(lacking) == len(links)):
            reasons[key] = f"not in view {' or '.join(lacking)}"
    rows = [row for row, key in enumerate(keys) if key not in reasons]
    if not rows:
        counts = ", ".join(f"{len(link):,} are in {name}" for name, link in links.items())
        raise InputError(f"No subject is in every view. Of the {len(keys):,} in {phenotypes.origin}, {counts}.")
    for name, view in views.items():
        linked = set(links[name].values())
        strangers = (key for row, key in enumerate(view.keys(bool(ambiguous))) if row not in linked)
        reasons |= {key: "not in the phenotype table" for key in strangers if key not in reasons}
    view_rows = {name: np.array([link.get(row, -1) for row in rows]) for name, link in links.items()}
    return Match([keys[row] for row in rows], np.array(rows), view_rows, reasons)


def _link(phenotypes: Subjects, view: Subjects, ambiguous: set[str], mode: str | None) -> dict[int, int]:
    """Map rows of the phenotypes to rows of the view."""
    ours, theirs = phenotypes.positions(bool(ambiguous)), view.positions(bool(ambiguous))
    link = {ours[key]: row for key, row in theirs.items() if key in ours}
    if not view.families:
        ours = _other_spellings(phenotypes, ambiguous) | ours
    elif not phenotypes.families:
        theirs = _other_spellings(view, ambiguous) | theirs
    linked = set(link.values())
    for key, row in theirs.items():
        if key in ours and row not in linked and ours[key] not in link:
            link[ours[key]] = row
            linked.add(row)
    if mode != "exact":
        spare = {key: row for key, row in ours.items() if row not in link}
        unlinked = {key: row for key, row in theirs.items() if row not in linked}
        link |= _loose_link(phenotypes, spare, view, unlinked, mode)
    if not link:
        raise InputError(
            f"{phenotypes.origin} and {view.origin} have no IDs in common. The first has "
            f"{_examples(phenotypes, ambiguous)}, and the second has {_examples(view, ambiguous)}. Tables have a row "
            "for each subject; if their IDs are in another column, give `id_column`."
        )
    return link


def _other_spellings(source: Subjects, ambiguous: set[str]) -> dict[str, int]:
    """How a file with one ID field may name these subjects. PLINK exports FID_IID, where FID is often 0 or the IID."""
    spellings: dict[str, int] = {}
    for row, (subject, joined) in enumerate(zip(source.ids, source.keys(True), strict=True)):
        plain = () if subject in ambiguous else (subject, f"0_{subject}", f"{subject}_{subject}")
        spellings |= dict.fromkeys((*plain, joined), row)
    return spellings


def _loose_link(
    phenotypes: Subjects, ours: dict[str, int], view: Subjects, theirs: dict[str, int], mode: str | None
) -> dict[int, int]:
    by_core: dict[str, list[str]] = {}
    for key in ours:
        by_core.setdefault(_core(key), []).append(key)
    link: dict[int, int] = {}
    for key, row in theirs.items():
        if not (alike := by_core.get(_core(key))):
            continue
        if mode is None:
            raise InputError(
                f"IDs are spelled differently: {phenotypes.origin} has {alike[0]!r}, and {view.origin} has {key!r}. "
                "Give `match_ids='loose'` to ignore leading zeros, a 'sub-' prefix and letter case, "
                "or `match_ids='exact'` if these are different people."
            )
        if len(candidates := sorted({ours[each] for each in alike})) > 1:
            raise phenotypes.repeated(key, *candidates)
        if link.setdefault(candidates[0], row) != row:
            raise view.repeated(alike[0], link[candidates[0]], row)
    return link


def _core(key: str) -> str:
    """An ID without what BIDS adds and what spreadsheets take away or append."""
    return re.sub(r"^(sub[-_])?0*(?=.)|(?<=\d)\.0$", "", key.lower())


def _examples(source: Subjects, ambiguous: set[str]) -> str:
    return ", ".join(map(repr, source.keys(bool(ambiguous))[:3])) or "none"
