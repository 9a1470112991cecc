"""Applies one run's fit to the subjects of another study, and refuses what would give wrong numbers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coreg_dask.design.codes import refuse_codes
from coreg_dask.design.coding import encode_new_subjects, key, keys, some
from coreg_dask.design.cohort import with_gaps
from coreg_dask.errors import InputError
from coreg_dask.readers.tables import find_column
from coreg_dask.runs.matching import Matched, has_alleles, match, view_in
from coreg_dask.runs.result import Result
from coreg_dask.solvers.prediction import LinearScore, linear
from coreg_dask.store.meta import UNCUT
from coreg_dask.store.study import Study

Note = Callable[[str], object]

_NAMED = 20  # features in one message
_FEW = 0.1  # of a view's squared coefficients may be absent without a word from the user
_LEAST_PANEL = 0.2  # of the ancestry components' loadings must be there
_NEW_SITE = 10  # subjects, from which a new site's offset is estimated
# A view is on another scale if most of its features are this much wider or narrower, or this many SD to one side.
_SPREAD, _SHIFT = 1.8, 0.8
_FAR = 10.0  # standard deviations, at which a single feature is on another scale, or a single subject is


@dataclass(frozen=True, eq=False)
class Scores:
    """Subjects are on the last axis. NaN marks what cannot be said of a subject."""

    baseline: np.ndarray
    prediction: np.ndarray
    """On the outcome's scale, or log-odds under the logistic loss."""
    agreeing: np.ndarray
    """(views, components, subjects)"""


def score_study(result: Result, study: Study, note: Note, *, allow_missing: bool, trust_scale: bool) -> Scores:
    predictor, views = result.stability.predictor, list(result.metas)
    _check_views(views, study, allow_missing, note)
    covariates, new_sites = _covariates(result, study, note)
    covariates = np.hstack([covariates, _components(result, study, note)])
    has, values = np.zeros((len(views), len(study.samples)), bool), []
    for m, (view, score) in enumerate(zip(views, predictor.views, strict=True)):
        values.append(np.full((len(score.features), len(study.samples)), np.nan))
        if source := view_in(study, view):
            values[m] = _read(result, view, score, study, allow_missing, note).values.astype(float)
            left, usual = _remove_offsets(values[m], score, covariates, new_sites), np.ones(len(covariates), bool)
            if result.metas[view].kind != "genotypes" and not trust_scale:
                shrink = np.abs(score.slopes).sum(axis=0) / np.abs(_coefficients(result, view, score)).sum(axis=1)
                used = pd.DataFrame(left * shrink[:, None], result.metas[view].features.index[score.features])
                usual = _check_scale(result, view, study, used, covariates, new_sites)
            if odd := study.present.index[~usual].tolist():
                note(f"View {view!r} is on another scale for {some(odd)}, and is not used for them.")
            has[m] = study.present[source].to_numpy() & usual
    readers = [
        lambda at, own=own, score=score: own[np.searchsorted(score.features, at)]
        for own, score in zip(values, predictor.views, strict=True)
    ]
    baseline, parts, scores = predictor(readers, covariates)
    prediction = np.full(len(baseline), np.nan)
    for pattern in np.unique(has[:, has.any(axis=0)].T, axis=0):
        weights, alike = result.tuning.view_weights, (pattern == has.T).all(axis=1)
        if not pattern.all():
            weights = result.tuning.held_out.weights(result.cohort.design, result.model.logistic, pattern)
        prediction[alike] = (baseline + weights @ parts)[alike]
    return Scores(baseline, prediction, np.where(has[:, None], predictor.agreeing(scores), np.nan))


def _check_views(views: list[str], study: Study, allow_missing: bool, note: Note) -> None:
    absent = [view for view in views if not view_in(study, view)]
    unknown = {name.lower() for name in study.meta} - {view.lower() for view in views}
    lack = f"The study lacks view {' and '.join(map(repr, absent))}: its views are {', '.join(study.meta)}."
    if absent == views:
        raise InputError(f"{lack} Give them the names that they had in the run.")
    if absent and unknown and not allow_missing:
        raise InputError(f"{lack} If one of those is meant, give it that name. If not, give `allow_missing=True`.")
    if absent:
        note(f"{lack} The prediction rests on the other views.")


def _covariates(result: Result, study: Study, note: Note) -> tuple[np.ndarray, list[np.ndarray]]:
    """The coded covariates, with NaN for subjects who lack one; and the members of each sizeable level that is new."""
    coding, samples = result.cohort.covariates, study.phenotypes()
    table = samples[[find_column(samples, each.name, "the new study's phenotypes") for each in coding]]
    table = with_gaps(table.set_axis([each.name for each in coding], axis=1), result.settings)
    complete, new_sites = table.notna().all(axis=1).to_numpy(), []
    if not complete.all():
        note(f"No prediction for {some(samples.index[~complete].tolist())}, who lack a covariate.")
    for each in coding:
        column = table[each.name][complete]
        if each.levels is None:
            if column.dtype.kind == "f":
                refuse_codes(
                    column,
                    (result.settings.real or {}).get(each.name, ()),
                    outcome=False,
                    remedy="Blank those cells if it is.",
                )
            continue
        levels = pd.Series(keys(column), np.flatnonzero(complete))
        for level, members in levels[~levels.isin([*map(key, each.levels)])].groupby(levels):
            if len(members) >= _NEW_SITE:
                new_sites.append(members.index.to_numpy())
                note(f"The features' offset at {each.name} {level} was estimated from its {len(members):,} subjects.")
    encoded = encode_new_subjects(coding, table[complete], note)
    covariates = np.full((len(complete), encoded.shape[1]), np.nan)
    covariates[complete] = encoded
    return covariates, new_sites


def _components(result: Result, study: Study, note: Note) -> np.ndarray:
    """The ancestry components. A subject with only some of their SNPs is projected on those."""
    if not result.ancestry:
        return np.empty((len(study.samples), 0))
    view, projection = result.ancestry.view.removesuffix(UNCUT), result.ancestry.projection
    sums, shares = np.zeros((2, len(projection.slopes), len(study.samples)))
    loadings = np.square(projection.slopes) * projection.mean * (2 - projection.mean)
    step = max(256, (1 << 24) // len(study.samples))
    for start in range(0, len(projection.features), step) if view_in(study, view) else ():
        here = slice(start, start + step)
        found = match(
            view,
            result.setup.study_metas[result.ancestry.view],
            projection.features[here],
            projection.mean[here],
            len(result.cohort.keep),
            study,
        )
        sums += projection.slopes[:, here] @ np.nan_to_num(found.values - projection.mean[here, None])
        shares += loadings[:, here] @ ~np.isnan(found.values) / loadings.sum(axis=1, keepdims=True)
    if count := np.count_nonzero(~(enough := shares.min(axis=0) >= _LEAST_PANEL)):
        note(f"{count:,} of the subjects lack the SNPs that tell ancestry, and are given the run's average ancestry.")
    return (enough * (sums / np.maximum(shares, _LEAST_PANEL) - projection.adjustment[:, :1])).T


def _read(result: Result, view: str, score: LinearScore, study: Study, allow_missing: bool, note: Note) -> Matched:
    ours, theirs = result.metas[view], study.meta[str(view_in(study, view))]
    found = match(view, ours, score.features, score.mean, len(result.cohort.keep), study)
    if any(meta.geometry.get("handedness_known") is False for meta in (ours, theirs)):
        note(f"View {view!r} comes from Analyze files in the run or the study. Check that left and right agree.")
    if has_alleles(ours.features) != has_alleles(theirs.features):
        note(f"Only one of the run and the study names the alleles of view {view!r}. Check that both count the same.")
    if found.absent.any():
        squares = np.square(_coefficients(result, view, score))
        share = (squares[found.absent].sum(axis=0) / np.maximum(squares.sum(axis=0), 1e-300)).max()
        counts = f"{found.absent.sum():,} of the {len(squares):,}"
        lack = f"The study lacks {counts} features that the fit uses in view {view!r}"
        names = some([name for name, absent in zip(found.names, found.absent, strict=True) if absent], _NAMED)
        if share > _FEW and not allow_missing:
            raise InputError(
                f"{lack}: {names}. They carry {share:.0%} of its weight. "
                "With `allow_missing=True` they count for nothing."
            )
        note(f"{lack}, which count for nothing: {names}.")
    return found


def _coefficients(result: Result, view: str, score: LinearScore) -> np.ndarray:
    """(features, scores), on the scale of standardised features."""
    return result.stability.full_fit(view).to_numpy()[score.features]


def _remove_offsets(
    values: np.ndarray, score: LinearScore, covariates: np.ndarray, new_sites: list[np.ndarray]
) -> np.ndarray:
    """Take each new site's offset out of `values`, in place, and return what the covariates leave of them."""
    expected = score.mean[:, None] + linear(score.fill, covariates)
    for members in new_sites:
        values[:, members] -= pd.DataFrame((values - expected)[:, members]).mean(axis=1).to_numpy()[:, None]
    return values - expected


def _check_scale(
    result: Result, view: str, study: Study, used: pd.DataFrame, covariates: np.ndarray, new_sites: list[np.ndarray]
) -> np.ndarray:
    """Refuse a view, or a feature that the fit `used`, that is on another scale. Return who is on the usual one."""
    meta, profile = result.metas[view], result.stability.views[view].profile
    values = match(view, meta, profile.features, profile.mean, len(result.cohort.keep), study).values
    sample = (
        _remove_offsets(values, profile, covariates, new_sites) * np.where(profile.slopes, profile.slopes, np.nan).T
    )
    z = pd.concat([used, pd.DataFrame(sample, meta.features.index[profile.features])]).dropna(how="all")
    usual = ~(z.abs().median() > _FAR).to_numpy()
    z, subjects = z.loc[:, usual] if 2 * usual.sum() > len(usual) else z, max(z.count(axis=1).median(), 1)
    shift, width = z.median(axis=1), z.std(axis=1) if subjects >= 10 else 1 + 0 * z.median(axis=1)
    slack, extreme = 3 / np.sqrt(subjects), np.maximum(shift.abs(), width)[lambda each: each.index.isin(used.index)]
    if (np.abs([shift.median(), np.log(width.median() or 1e-9)]) > np.hypot([_SHIFT, np.log(_SPREAD)], slack)).any():
        what, off, wide = f"View {view!r}", shift.median(), width.median()
    elif extreme.max() > _FAR:
        what, off, wide = (
            f"Feature {(name := extreme.idxmax())!r} of view {view!r}",
            shift[[name]].max(),
            width[[name]].max(),
        )
    else:
        return usual
    raise InputError(
        f"{what} is on another scale than in the run: it lies {abs(off):.3g} standard deviations "
        f"{'above' if off > 0 else 'below'} the "
        f"run's values, with {wide:.3g} times their spread. Give it the same units and the same transform, such as a "
        "logarithm. If these subjects truly differ so much, give `trust_scale=True`."
    )
