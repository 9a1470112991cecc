"""Finding a run's features in another study: by name, by place in the brain, or by place and alleles."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.missing import with_nan
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.study import Study

_ALLELES, _UNNAMED = ["allele", "other_allele"], [".", "0"]
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_DRIFT = 0.04  # Allele frequencies differ by about this much between cohorts of like ancestry.
_CLEAR = 4.0  # the log-likelihood ratio by which the frequencies must favour a strand


@dataclass(frozen=True, eq=False)
class Matched:
    """Some of a run's features, as another study has them."""

    values: np.ndarray
    """(features, the study's subjects), counting the run's allele. A feature that is absent is NaN throughout."""
    places: np.ndarray
    """Each one's position in the study's view, or -1."""
    flipped: np.ndarray
    """The study counts the other allele."""
    names: list[str]
    """Each one's name, with the reason if it is there but cannot be used."""

    @property
    def absent(self) -> np.ndarray:
        return self.places < 0


def view_in(study: Study, view: str) -> str | None:
    return next((name for name in study.meta if name.lower() == view.lower()), None)


def match(view: str, fitted: ViewMeta, features: np.ndarray, mean: np.ndarray, trained: int, study: Study) -> Matched:
    """Read these features of a run's view from the study. `mean` is theirs over the `trained` subjects of the run."""
    source = str(view_in(study, view))
    wanted, offered = fitted.features.iloc[features], study.meta[source].features
    _check_layout(view, fitted, study.meta[source])
    places, flipped, reasons = _places(wanted, offered), np.zeros(len(wanted), bool), np.full(len(wanted), "", object)
    both_named = has_alleles(wanted) and has_alleles(offered)
    if both_named:
        places, flipped, reasons = _by_alleles(wanted, offered, places)
    values = np.full((len(wanted), len(study.samples)), np.nan, np.float32 if fitted.kind == "genotypes" else float)
    if (places >= 0).any():
        values[places >= 0] = with_nan(study.source(source).take(places[places >= 0]))
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    reasons[(places >= 0) & (counts == 0)] = "no subject has a value"
    if fitted.kind == "genotypes":
        evidence = _evidence_as_counted(
            mean / 2, np.nansum(values, axis=1) / np.maximum(2 * counts, 1), trained, counts
        )
        evidence = np.where(flipped, -evidence, evidence)
        # The letters of an A/T or C/G SNP are the same on either strand, so only its frequency tells them apart.
        doubtful = _palindromic(wanted) & (places >= 0) if both_named else np.zeros(len(wanted), bool)
        flipped ^= doubtful & (evidence < -_CLEAR)
        same_file = fitted.features.filter(_ALLELES).astype(str).equals(offered.filter(_ALLELES).astype(str))
        reasons[doubtful & (np.abs(evidence) <= _CLEAR) & (not same_file)] = "its strand cannot be told"
        values[flipped] = 2 - values[flipped]
    values[reasons != ""], places = np.nan, np.where(reasons == "", places, -1)
    names = [f"{name} ({reason})" if reason else name for name, reason in zip(wanted.index, reasons, strict=True)]
    return Matched(values, places, flipped, names)


def has_alleles(features: pd.DataFrame) -> bool:
    return set(_ALLELES) <= set(features) and not features["allele"].isin(_UNNAMED).all()


def _check_layout(view: str, ours: ViewMeta, theirs: ViewMeta) -> None:
    """A name that is only a number, of a vertex or of an array's column, means another feature in another layout."""
    if ours.kind == theirs.kind == "surface" and ours.geometry.get("suffix") != ".pscalar.nii":
        sizes, structures = ([meta.geometry.get(key) for meta in (ours, theirs)] for key in ("shape", "structure"))
        if sizes[0] != sizes[1] or (all(structures) and structures[0] != structures[1]):
            raise InputError(f"View {view!r} lies on another surface than in the run. Resample it to the run's.")
    numbered = pd.Index([f"{view}_{number}" for number in range(ours.width)])
    if ours.width != theirs.width and ours.features.index.equals(numbered):
        raise InputError(
            f"View {view!r} has {theirs.width:,} features and had {ours.width:,} in the run, where they had no names "
            "to be matched by. Give it the same columns in the same order."
        )


def _places(wanted: pd.DataFrame, offered: pd.DataFrame) -> np.ndarray:
    if all({"i", "x", "y", "z"} <= set(table) for table in (wanted, offered)):
        from scipy.spatial import KDTree

        # A voxel's name is its index, which means another place on another grid.
        distance, places = KDTree(offered[list("xyz")]).query(wanted[list("xyz")], distance_upper_bound=0.05)
        return np.where(np.isfinite(distance), places, -1)
    return offered.index.get_indexer(wanted.index)


def _by_alleles(
    wanted: pd.DataFrame, offered: pd.DataFrame, named: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take the SNP of the same name, or else one at the same place, whose alleles fit on either strand."""
    near = np.flatnonzero(offered["position"].isin(wanted["position"][wanted["position"] > 0]))
    at_place: dict[tuple[str, int], list[int]] = {}
    for number, place in zip(near.tolist(), _loci(offered.iloc[near]), strict=True):
        at_place.setdefault(place, []).append(number)
    theirs = offered[_ALLELES].to_numpy(object)
    places, flipped, reasons = np.full(len(wanted), -1), np.zeros(len(wanted), bool), np.full(len(wanted), "", object)
    for j, (ours, place) in enumerate(zip(wanted[_ALLELES].to_numpy(object), _loci(wanted), strict=True)):
        candidates = [named[j]] * bool(named[j] >= 0) + at_place.get(place, [])
        tries = ((each, strand, swap) for strand in (False, True) for each in candidates for swap in (False, True))
        fit = next((each for each in tries if _alike(ours, theirs[each[0]][:: -1 if each[2] else 1], each[1])), None)
        if fit:
            places[j], flipped[j] = fit[0], fit[2]
        elif candidates:
            reasons[j] = "there with other alleles"
    return places, flipped, reasons


def _loci(features: pd.DataFrame) -> list[tuple[str, int]]:
    names = features["chromosome"].astype(str).str.upper().str.removeprefix("CHR").replace({"23": "X", "24": "Y"})
    return list(zip(names, features["position"].tolist(), strict=True))


def _alike(ours: np.ndarray, theirs: np.ndarray, other_strand: bool) -> bool:
    """A file names no allele that it never saw. Such a gap fits anything, but only on the same strand."""
    pairs = [(one.upper(), two.upper()) for one, two in zip(ours, theirs, strict=True)]
    if other_strand:
        return all(one == two.translate(_COMPLEMENT)[::-1] for one, two in pairs)
    return all(one == two or one in _UNNAMED or two in _UNNAMED for one, two in pairs)


def _palindromic(features: pd.DataFrame) -> np.ndarray:
    return (features["allele"] + features["other_allele"]).str.upper().isin(["AT", "TA", "CG", "GC"]).to_numpy()


def _evidence_as_counted(ours: np.ndarray, theirs: np.ndarray, trained: int, counts: np.ndarray) -> np.ndarray:
    """The log-likelihood ratio of two frequencies being those of one allele, against those of opposite ones."""
    variance = ours * (1 - ours) * (1 / trained + 1 / np.maximum(counts, 1)) / 2 + _DRIFT**2
    return ((theirs - 1 + ours) ** 2 - (theirs - ours) ** 2) / (2 * variance)
