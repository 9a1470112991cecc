"""Applying a finished run's fit to another study."""

from collections.abc import Callable
from warnings import warn

import numpy as np
import pandas as pd
from scipy.special import expit

from coreg_dask.design.coding import encode_new_subjects, some
from coreg_dask.errors import InputError
from coreg_dask.readers.missing import with_nan
from coreg_dask.readers.tables import find_column
from coreg_dask.runs.handle import open_run
from coreg_dask.runs.result import Result
from coreg_dask.runs.storage import load_finished
from coreg_dask.solvers.prediction import FeatureValues, LinearScore
from coreg_dask.store.addresses import Address
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.run import RunStore
from coreg_dask.store.study import Study, open_study

_ALLELES, _UNNAMED = ["allele", "other_allele"], [".", "0"]
_NAMED = 20  # features in one message


def predict(
    run: Address, study: Study | Address, *, allow_missing: bool = False, note: Callable[[str], object] = warn
) -> pd.DataFrame:
    """Apply a finished run's fit to the subjects of a study.

    Features are matched by name, SNPs by counted allele too, and voxels by their place in space.

    Parameters
    ----------
    run : path or URL
        The run's folder.
    study : Study, path or URL
        The new subjects, with views of the same names as the run's.
    allow_missing : bool
        Give the features that the study lacks their training means. Otherwise they are an error.
    note : callable
        It is told of anything that was not straightforward.

    Returns
    -------
    DataFrame
        Each subject's `prediction` and each view's score; under the logistic loss, `log_odds` too.
    """
    result, study = (
        load_finished(RunStore(open_run(run).store)),
        study if isinstance(study, Study) else open_study(study),
    )
    known = result.setup.study_metas

    def reader(view: str, score: LinearScore) -> FeatureValues:
        return _reader(view, known[view], score.features, study, allow_missing, note)

    covariates = _covariates(result, study, note)
    if result.ancestry:
        project = result.ancestry.projection
        covariates = np.hstack([covariates, project(reader(result.ancestry.view, project), covariates[:, :0]).T])
    predictor = result.stability.predictor
    prediction, scores = predictor(list(map(reader, result.metas, predictor.views)), covariates)
    columns: dict[str, np.ndarray] = {}
    if result.settings.outcome and result.model.predicts:
        columns = (
            {"prediction": expit(prediction), "log_odds": prediction}
            if result.model.logistic
            else {"prediction": prediction}
        )
    for view, components in zip(result.metas, predictor.agreeing(scores), strict=True):
        columns |= {f"score_{view}{f'_{k + 1}' if k else ''}": values for k, values in enumerate(components)}
    return pd.DataFrame(columns, study.phenotypes().index.rename("subject"))


def _covariates(result: Result, study: Study, note: Callable[[str], object]) -> np.ndarray:
    """NaN for the subjects who lack one."""
    coding, samples = result.cohort.covariates, study.phenotypes()
    table = samples[[find_column(samples, each.name, "the new study's phenotypes") for each in coding]]
    complete = table.notna().all(axis=1).to_numpy()
    table = table.set_axis([each.name for each in coding], axis=1)[complete]
    if not complete.all():
        note(f"No prediction for {some(samples.index[~complete].tolist())}, who lack a covariate.")
    encoded = encode_new_subjects(coding, table, note)
    covariates = np.full((len(complete), encoded.shape[1]), np.nan)
    covariates[complete] = encoded
    return covariates


def _reader(
    view: str, fitted: ViewMeta, numbers: np.ndarray, study: Study, allow_missing: bool, note: Callable[[str], object]
) -> FeatureValues:
    wanted = fitted.features.iloc[numbers]
    places, flipped = np.full(len(wanted), -1), np.zeros(len(wanted), bool)
    source = next((name for name in study.meta if name.lower() == view.lower()), "")
    if source and len(wanted):
        _check_alike(view, fitted, study.meta[source], note)
        places, flipped = _match(wanted, study.meta[source].features)
    if absent := wanted.index[places < 0].tolist():
        lack = f"lacks {len(absent):,} of the {len(wanted):,} features that the fit uses in view {view!r}"
        cause = f"its views are {', '.join(study.meta)}"
        if source:
            named = study.meta[source].features.index if fitted.kind == "genotypes" else ()
            cause = some([f"{name} (there with other alleles)" if name in named else name for name in absent], _NAMED)
        if not allow_missing:
            raise InputError(f"The study {lack}: {cause}. With `allow_missing=True` they take their training means.")
        note(f"The study {lack}, which take their training means: {cause}.")

    def read(features: np.ndarray) -> np.ndarray:
        at = np.searchsorted(numbers, features)
        values, found = np.full((len(at), len(study.samples)), np.nan), places[at] >= 0
        if found.any():
            values[found] = with_nan(study.source(source).take(places[at][found]))
        if empty := wanted.index[at[found & np.isnan(values).all(axis=1)]].tolist():
            note(f"No subject has a value for {some(empty, _NAMED)} in view {view!r}, which take their training means.")
        return np.where(flipped[at, None], 2 - values, values)

    return read


def _check_alike(view: str, ours: ViewMeta, theirs: ViewMeta, note: Callable[[str], object]) -> None:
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
    if any(meta.geometry.get("handedness_known") is False for meta in (ours, theirs)):
        note(f"View {view!r} comes from Analyze files in the run or the study. Check that left and right agree.")
    if _has_alleles(ours.features) != _has_alleles(theirs.features):
        note(f"Only one of the run and the study names the alleles of view {view!r}. Check that both count the same.")


def _has_alleles(features: pd.DataFrame) -> bool:
    return set(_ALLELES) <= set(features) and not features["allele"].isin(_UNNAMED).all()


def _match(wanted: pd.DataFrame, offered: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each wanted feature's position among those offered, or -1, and whether it counts the other allele there."""
    flipped = np.zeros(len(wanted), bool)
    if all({"i", "x", "y", "z"} <= set(table) for table in (wanted, offered)):
        from scipy.spatial import KDTree

        # A voxel's name is its index, which means another place on another grid.
        distance, places = KDTree(offered[list("xyz")]).query(wanted[list("xyz")], distance_upper_bound=0.05)
        return np.where(np.isfinite(distance), places, -1), flipped
    places = offered.index.get_indexer(wanted.index)
    if _has_alleles(wanted) and _has_alleles(offered):
        ours, theirs = (np.char.upper(table[_ALLELES].to_numpy(str)) for table in (wanted, offered.iloc[places]))

        def alike(other: np.ndarray) -> np.ndarray:  # A file names no allele that it never saw.
            return ((ours == other) | np.isin(ours, _UNNAMED) | np.isin(other, _UNNAMED)).all(axis=1)

        flipped = ~alike(theirs) & alike(theirs[:, ::-1])
        places = np.where(alike(theirs) | flipped, places, -1)
    return places, flipped
