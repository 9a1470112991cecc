"""Folds, bootstrap draws, half-samples and permutations. All of them move whole families."""

from collections.abc import Iterator

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.resampling.design import Design


def deal_folds(design: Design, folds: int) -> np.ndarray:
    """Each subject's fold, or -1 outside the training set. Folds get equal shares of each class where they can."""
    members = _class_counts(design)
    present = np.flatnonzero(members.any(axis=1))
    if len(present) < folds:
        units = "subjects" if members.sum() == len(present) else "groups"
        raise InputError(f"{folds} folds need as many {units}, and there are {len(present)}. Lower `folds`.")
    order = design.random("folds").permutation(present)
    order = order[np.argsort(-members[order].sum(axis=1), kind="stable")]
    # A family goes where its own classes are scarcest; the small term sends ties to the smallest fold.
    crowding = members / np.maximum(members.sum(axis=0), 1) + 1e-6 / design.subjects**2
    held, fold = np.zeros((folds, members.shape[1])), np.full(len(members), -1)
    for turn, family in enumerate(order):
        fold[family] = turn if turn < folds and len(present) < 2 * folds else (held @ crowding[family]).argmin()
        held[fold[family]] += members[family]
    return fold[design.families]


def draw(design: Design, scheme: str, number: int) -> np.ndarray:
    """How often each subject is in this resample. Under "pairs", resamples 2k and 2k + 1 share no one."""
    members = _class_counts(design)
    strata = (members > 0) @ 2 ** np.arange(members.shape[1])
    counts = np.zeros(len(members), np.int32)
    if scheme == "bootstrap":
        rng = design.random(scheme, number)
        for stratum in np.unique(strata):
            alike = np.flatnonzero(strata == stratum)
            counts[alike] = np.bincount(rng.integers(len(alike), size=len(alike)), minlength=len(alike))
    else:
        order = design.random(scheme, number // 2).permutation(len(members))[len(members) % 2 :]
        order = order[np.argsort(strata[order], kind="stable")]
        counts[order[number % 2 :: 2]] = 1
    return counts[design.families]


def exchange(families: np.ndarray, rng: np.random.Generator, sites: np.ndarray | None = None) -> np.ndarray:
    """A permutation of the subjects that swaps whole families of equal size, and keeps everyone within their site."""
    order = np.arange(len(families))
    for places in exchangeable(families, sites):
        order[places] = rng.permutation(places)
    return order


def exchangeable(families: np.ndarray, sites: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yield each set of families that may trade places, as a (families, members) array of subjects."""
    sites = np.zeros(len(families), int) if sites is None else sites
    sizes, by_family = np.bincount(families)[families], np.lexsort((sites, families))
    for size in np.unique(sizes):
        places = by_family[sizes[by_family] == size].reshape(-1, size)
        kinds = np.unique(sites[places], axis=0, return_inverse=True)[1]
        yield from (places[kinds == kind] for kind in range(kinds.max() + 1))


def _class_counts(design: Design) -> np.ndarray:
    """(families, classes): the members of each class."""
    classes = 0 * design.families
    if design.binary and design.outcome is not None:
        classes = design.outcome.astype(int) if design.classes is None else design.classes
    members = np.zeros((design.families.max() + 1, classes.max() + 1))
    np.add.at(members, (design.families, classes), design.active)
    return members
