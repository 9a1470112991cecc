"""Ancestry and relatedness from genotypes: a panel of independent SNPs, its components, and who is related."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.compiled import kernel
from coreg_dask.solvers.rows import Rows

FEWEST_FOR_COMPONENTS, FEWEST_FOR_KINSHIP, FEWEST_CHROMOSOMES = 200, 1000, 4
"""With fewer independent SNPs, or fewer chromosomes, either would mostly restate the SNPs that are to be tested."""
MOST_COMPONENTS = 10
SPECTRUM = MOST_COMPONENTS + 10
"""So many leading eigenvalues are needed to tell how many stand out."""
LARGEST_BLOCK = 2500
"""The most subjects whose kinship is handled as one dense matrix."""

_MOST_CANDIDATES, _MOST_ROWS, _LEAST_MAF = 20_000, 2_000, 0.02
_LINKED, _WINDOW, _CHUNK = 0.5, 20, 2048  # an r-squared, the kept SNPs that each is compared with, and a read's size
_GAP = 3.0
# Relatedness is twice the kinship coefficient: 0.5 for siblings, 0.25 for half-siblings and 0.125 for cousins.
_COUSINS, _SECOND_DEGREE, _FIRST_DEGREE = 0.088, 0.177, 0.354
_STANDARD_ERRORS = 6
_LOOSE_FAMILY = 12


@dataclass(frozen=True, eq=False)
class RelatedPairs:
    """Pairs of subjects with their relatedness, each pair once."""

    first: np.ndarray
    second: np.ndarray
    relatedness: np.ndarray

    @classmethod
    def none(cls) -> RelatedPairs:
        return cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))

    def renumbered(self, number: np.ndarray) -> RelatedPairs:
        """Give each subject a new number, and drop the pairs of those whose number is -1."""
        first, second = (number[each].astype(np.int32) for each in (self.first, self.second))
        kept = (first >= 0) & (second >= 0)
        return RelatedPairs(first[kept], second[kept], self.relatedness[kept])

    def among(self, keep: np.ndarray, subjects: int) -> RelatedPairs:
        number = np.full(subjects, -1)
        number[keep] = np.arange(len(keep))
        return self.renumbered(number)

    @property
    def close(self) -> np.ndarray:
        """Marks the pairs that are cousins or closer."""
        return (self.relatedness > _COUSINS) & (self.first != self.second)

    def matter(self, subjects: int) -> bool:
        """Whether they could inflate the tests by half a percent. A few relatives in a large study cannot."""
        return 2 * np.square(self.relatedness[self.close]).sum() > 0.005 * subjects


def choose_panel(view: Columns, candidates: np.ndarray) -> np.ndarray:
    """From SNPs in the genome's order, keep common ones that are seldom missing and not in LD with a kept one."""
    usable = (np.abs(view.mean - 1) <= 1 - 2 * _LEAST_MAF) & (view.gaps <= view.subjects / 10) & (view.shrink > 0)
    common = candidates[usable[candidates]]
    common = common[:: max(1, -(-len(common) // _MOST_CANDIDATES))]
    rows = Rows(np.arange(view.subjects) % -(-view.subjects // _MOST_ROWS) == 0, np.empty((view.subjects, 0)))
    chunks = (common[start : start + _CHUNK] for start in range(0, len(common), _CHUNK))
    return np.concatenate([common[:0], *(chunk[_unlinked(rows.standardise(view, chunk)[0])] for chunk in chunks)])


@kernel
def _unlinked(columns: np.ndarray) -> np.ndarray:
    kept, count = np.empty(len(columns), np.int64), 0
    for j in range(len(columns)):
        for back in range(min(count, _WINDOW)):
            product = 0.0
            for i in range(columns.shape[1]):
                product += columns[j, i] * columns[kept[count - 1 - back], i]
            if product * product > _LINKED:
                break
        else:
            kept[count], count = j, count + 1
    return kept[:count]


def standing_out(squares: np.ndarray) -> int:
    """How many leading eigenvalues a clear gap parts from the rest, after Onatski (2010).

    At the edge of a spectrum of noise, the j-th eigenvalue falls in a line with j^(2/3), whatever the LD or the
    families. A gap counts if it is several times that line's slope.
    """
    if len(squares) < SPECTRUM:
        return 0
    ranks = np.arange(MOST_COMPONENTS, SPECTRUM)
    slope = np.polyfit(ranks ** (2 / 3), squares[ranks], 1)[0]
    gaps = np.flatnonzero(-np.diff(squares[: MOST_COMPONENTS + 1]) > _GAP * abs(slope))
    return int(gaps.max(initial=-1)) + 1


def related_pairs(
    view: Columns, panel: np.ndarray, components: np.ndarray, loadings: np.ndarray, first: slice, second: slice
) -> RelatedPairs:
    """The relatives among two ranges of subjects: those whose genotypes correlate once ancestry is removed.

    The (subjects, k) `components` times the (k, panel) `loadings` is ancestry's part of the standardised genotypes.
    """
    sides = [np.arange(view.subjects)[side] for side in (first, second)]
    products, squares = np.zeros(tuple(map(len, sides)), np.float32), [np.zeros(len(side)) for side in sides]
    for start in range(0, len(panel), _CHUNK // 4):
        here, parts = slice(start, start + _CHUNK // 4), []
        for side, total in zip((first, second), squares, strict=True):
            scaled = (view.observed(panel[here], side) - view.mean[panel[here], None]) * view.shrink[panel[here], None]
            parts.append(np.nan_to_num(scaled - (components[side] @ loadings[:, here]).T).astype(np.float32))
            total += np.square(parts[-1]).sum(axis=0)
        products += parts[0].T @ parts[0 if first == second else 1]
    products /= np.sqrt(np.maximum(np.outer(*squares), 1e-12))
    noise = (
        1.483 * np.median(np.abs(products[::7, 3::7] - np.median(products[::7, 3::7])))
        if products[::7, 3::7].size
        else 0
    )
    row, column = np.nonzero((products > max(_COUSINS, _STANDARD_ERRORS * noise)) & (sides[0][:, None] < sides[1]))
    return RelatedPairs(sides[0][row], sides[1][column], products[row, column])


def join_families(groups: np.ndarray, family_ids: np.ndarray, pairs: RelatedPairs) -> np.ndarray:
    """Number the families: the given groups, joined by a shared family ID (-1 for none) and then by relatedness.

    In a closed population everyone is someone's cousin, and one family of all could not be resampled. So the closest
    relatives are joined first, and no join may make a family of more than a twentieth of the subjects.
    """
    root, size = list(range(groups.max() + 1)), np.bincount(groups).tolist()
    largest = min(max(len(groups) // 20, 6), LARGEST_BLOCK // 5)

    def find(group: int) -> int:
        while root[group] != group:
            root[group] = group = root[root[group]]
        return group

    def join(first: int, second: int, limit: int) -> None:
        first, second = find(groups[first]), find(groups[second])
        if first != second and size[first] + size[second] <= limit:
            root[second], size[first] = first, size[first] + size[second]

    # An ID that many share names a population or a site, and no family.
    named = np.flatnonzero((family_ids >= 0) & (np.bincount(family_ids + 1)[family_ids + 1] <= largest))
    named = named[np.argsort(family_ids[named], kind="stable")]
    for first, second in pairwise(named.tolist()):
        if family_ids[first] == family_ids[second]:
            join(first, second, largest)
    close = np.flatnonzero(pairs.relatedness > _SECOND_DEGREE)
    for at in close[np.argsort(-pairs.relatedness[close], kind="stable")]:
        limit = largest if pairs.relatedness[at] > _FIRST_DEGREE else min(largest, _LOOSE_FAMILY)
        join(pairs.first[at], pairs.second[at], limit)
    return np.unique([find(group) for group in groups], return_inverse=True)[1]
