"""Applying a finished run's fit to another study."""

from collections.abc import Callable
from warnings import warn

import numpy as np
import pandas as pd
from scipy.special import expit

from coreg_dask.analysis.result import Result
from coreg_dask.design.coding import encode_covariates, labels, some
from coreg_dask.errors import InputError
from coreg_dask.readers.missing import with_nan
from coreg_dask.readers.tables import find_column
from coreg_dask.runs.handle import open_run
from coreg_dask.solvers.prediction import LinearScore, Predictor, Reader
from coreg_dask.store.addresses import Address
from coreg_dask.store.run import RunStore
from coreg_dask.store.study import Study, open_study


def predict(
    run: Address, study: Study | Address, *, allow_missing: bool = False, note: Callable[[str], object] = warn
) -> pd.DataFrame:
    """Return each subject's `prediction` and each view's score; under the logistic loss, `log_odds` too.

    Features are matched by name, SNPs by counted allele too, and voxels by their place in space. A missing one is an
    error, or with `allow_missing` takes its training mean. `note` is told of anything that was not straightforward.
    """
    store = RunStore(open_run(run).store)
    result, study = Result.read(store), study if isinstance(study, Study) else open_study(study)
    known = store.metas()

    def reader(view: str, score: LinearScore) -> Reader:
        return _reader(view, known[view].features.iloc[score.features], score.features, study, allow_missing, note)

    covariates = _covariates(result, study, note)
    if result.ancestry and result.ancestry_view:
        ancestry = LinearScore.from_arrays(result.ancestry, "score")
        covariates = np.hstack([covariates, ancestry(reader(result.ancestry_view, ancestry), covariates[:, :0]).T])
    predictor = Predictor.from_arrays(result.stability.arrays, len(result.metas))
    prediction, scores = predictor(list(map(reader, result.metas, predictor.views)), covariates)
    columns: dict[str, np.ndarray] = {}
    recipe = result.settings.recipe
    if result.settings.outcome and not recipe.canonical:
        columns = (
            {"prediction": expit(prediction), "log_odds": prediction} if recipe.logistic else {"prediction": prediction}
        )
    for view, components in zip(result.metas, predictor.agreeing(scores), strict=True):
        columns |= {f"score_{view}{f'_{k + 1}' if k else ''}": values for k, values in enumerate(components)}
    return pd.DataFrame(columns, study.samples.index.rename("subject"))


def _covariates(result: Result, study: Study, note: Callable[[str], object]) -> np.ndarray:
    """NaN for the subjects who lack one."""
    coding = result.cohort.covariates
    table = study.samples[[find_column(study.samples, each.name, "the new study's phenotypes") for each in coding]]
    complete = table.notna().all(axis=1).to_numpy()
    table = table.set_axis([each.name for each in coding], axis=1)[complete]
    for each in coding:
        if each.levels and (unseen := sorted(set(labels(table[each.name])) - set(each.levels))):
            if alike := {level.casefold() for level in unseen} & {level.casefold() for level in each.levels}:
                raise InputError(f"{each.name} {min(alike)!r} is spelled otherwise in the run: {some(each.levels)}.")
            note(f"The run saw no {each.name} {some(unseen)}, so those subjects get an average {each.name}'s effect.")
    if not complete.all():
        note(f"No prediction for {some(study.samples.index[~complete].tolist())}, who lack a covariate.")
    encoded = encode_covariates(coding, table)
    covariates = np.full((len(complete), encoded.shape[1]), np.nan)
    covariates[complete] = encoded
    return covariates


def _reader(
    view: str,
    wanted: pd.DataFrame,
    numbers: np.ndarray,
    study: Study,
    allow_missing: bool,
    note: Callable[[str], object],
) -> Reader:
    places, flipped = np.full(len(wanted), -1), np.zeros(len(wanted), bool)
    if view in study.meta:
        places, flipped = _match(wanted, study.meta[view].features)
    if absent := wanted.index[places < 0].tolist():
        lack = f"lacks {len(absent):,} of the {len(wanted):,} features that the fit uses in view {view!r}"
        cause = some(absent, 20) if view in study.meta else f"its views are {', '.join(study.meta)}"
        if not allow_missing:
            raise InputError(f"The study {lack}: {cause}. With --allow-missing they take their training means.")
        note(f"The study {lack}, which take their training means: {cause}.")

    def read(features: np.ndarray) -> np.ndarray:
        at = np.searchsorted(numbers, features)
        values, found = np.full((len(at), len(study.samples)), np.nan), places[at] >= 0
        if found.any():
            values[found] = with_nan(study.source(view).take(places[at][found]))
        return np.where(flipped[at, None], 2 - values, values)

    return read


def _match(wanted: pd.DataFrame, offered: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each wanted feature's position among those offered, or -1, and whether it counts the other allele there."""
    flipped = np.zeros(len(wanted), bool)
    if all({"i", "x", "y", "z"} <= set(table) for table in (wanted, offered)):
        from scipy.spatial import KDTree

        # A voxel's name is its index, which means another place on another grid.
        distance, places = KDTree(offered[list("xyz")]).query(wanted[list("xyz")], distance_upper_bound=0.05)
        return np.where(np.isfinite(distance), places, -1), flipped
    places = offered.index.get_indexer(wanted.index)
    if all("allele" in table for table in (wanted, offered)):
        ours, theirs = (
            np.char.upper(table[["allele", "other_allele"]].to_numpy(str)) for table in (wanted, offered.iloc[places])
        )

        def alike(other: np.ndarray) -> np.ndarray:  # A file names no allele that it never saw.
            return ((ours == other) | np.isin(ours, [".", "0"]) | np.isin(other, [".", "0"])).all(axis=1)

        flipped = ~alike(theirs) & alike(theirs[:, ::-1])
        places = np.where(alike(theirs) | flipped, places, -1)
    return places, flipped
