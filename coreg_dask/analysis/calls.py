"""The calls that take one step each and keep its record in memory. `run` takes them all, and stores them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from coreg_dask.analysis.execution import Execution
from coreg_dask.analysis.options import prepare, settings_among, untuned
from coreg_dask.analysis.pipeline import begin
from coreg_dask.cluster.clients import Cluster, ClusterChoice
from coreg_dask.cluster.preflight import check_cluster
from coreg_dask.cluster.task_data import TaskData
from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import AnalysisWarning, InputError
from coreg_dask.models.base import Model, Point
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.settings import Settings, check_count
from coreg_dask.steps.association import associate_views
from coreg_dask.steps.ld_blocks import find_blocks
from coreg_dask.steps.loci import Association
from coreg_dask.steps.nested import Nested, nest
from coreg_dask.steps.path import StabilityPath, around, trace_path
from coreg_dask.steps.permutations import PermutationTest, permute
from coreg_dask.steps.population import exclusions
from coreg_dask.steps.setup import Context, find_view
from coreg_dask.steps.stability import Stability, refit
from coreg_dask.steps.tuning import Grid, Tuning, tune
from coreg_dask.store.addresses import Address
from coreg_dask.store.study import Study

if TYPE_CHECKING:
    from coreg_dask.estimators.base import MultiView

    AnyModel = str | Model | MultiView

Codes = Mapping[str, str | float | Sequence[str | float]]
Penalty = float | tuple[float, ...]
Penalties = Penalty | Sequence[Penalty] | np.ndarray


def associate(
    study: Study,
    *,
    outcome: str,
    fdr: float = Settings.fdr,
    null_draws: int = Settings.null_draws,
    positive: str | float | None = Settings.positive,
    covariates: str | Sequence[str] = Settings.covariates,
    categorical: str | Sequence[str] = Settings.categorical,
    linear: str | Sequence[str] = Settings.linear,
    missing: Codes | None = None,
    real: Codes | None = None,
    genotype_pcs: int | None = Settings.genotype_pcs,
    kinship: Address | None = None,
    groups: str | None = Settings.groups,
    views: str | Sequence[str] = Settings.views,
    keep_outliers: bool = Settings.keep_outliers,
    seed: int = Settings.seed,
    client: Cluster | None = None,
    progress: bool = True,
) -> Association:
    """Test every feature against the outcome, and find loci at a false discovery rate.

    Each view is tested on everyone who has it, together with what the other views say of the outcome. Ancestry and
    relatives are allowed for.

    Parameters
    ----------
    study : Study
        The views and phenotypes.
    outcome : str
        The phenotype to test against: a measurement, or two classes.
    fdr : float
        The false discovery rate at which loci are called found, in each view.
    null_draws : int
        The permutations from which the error rates are estimated.
    positive, covariates, categorical, linear, missing, real, genotype_pcs, kinship, groups, views, keep_outliers
        Who and what is analysed. `run` describes each.
    seed, client, progress
        As for `run`.

    Returns
    -------
    Association
    """
    options = settings_among(locals())
    check_count("null_draws", null_draws, 1, 100_000)
    if outcome is None:
        raise InputError("Loci are found for an outcome. Name one with `outcome`.")
    return _take(associate_views, study, options, client, progress, every_view=False)


def cross_validate(
    model: AnyModel,
    study: Study,
    *,
    gamma: float | Sequence[float] | None = None,
    lam: Penalties | None = None,
    folds: int = Settings.folds,
    outcome: str | None = Settings.outcome,
    positive: str | float | None = Settings.positive,
    covariates: str | Sequence[str] = Settings.covariates,
    categorical: str | Sequence[str] = Settings.categorical,
    linear: str | Sequence[str] = Settings.linear,
    missing: Codes | None = None,
    real: Codes | None = None,
    genotype_pcs: int | None = Settings.genotype_pcs,
    kinship: Address | None = None,
    groups: str | None = Settings.groups,
    views: str | Sequence[str] = Settings.views,
    keep_outliers: bool = Settings.keep_outliers,
    seed: int = Settings.seed,
    client: Cluster | None = None,
    progress: bool = True,
) -> Tuning:
    """Score a model on held-out subjects over a grid, and choose a point.

    Parameters
    ----------
    model : estimator, Model or str
        Such as `MTCoReg()`, or a model's name as `run` takes it.
    study : Study
        The views and phenotypes.
    gamma, lam : float or list, optional
        The values to try. A value of lam may be a tuple with a penalty for each view. Where one is not given, the
        estimator's own value is kept, and if that is None the default grid is searched.
    folds : int
        The folds of cross-validation.
    outcome : str, optional
        The phenotype to predict. CCA needs none.
    positive, covariates, categorical, linear, missing, real, genotype_pcs, kinship, groups, views, keep_outliers
        Who and what is analysed. `run` describes each.
    seed, client, progress
        As for `run`.

    Returns
    -------
    Tuning
    """
    return _take(tune, study, settings_among(locals()), client, progress)


def nested_cross_validate(
    model: AnyModel,
    study: Study,
    *,
    gamma: float | Sequence[float] | None = None,
    lam: Penalties | None = None,
    folds: int = Settings.folds,
    outcome: str | None = Settings.outcome,
    positive: str | float | None = Settings.positive,
    covariates: str | Sequence[str] = Settings.covariates,
    categorical: str | Sequence[str] = Settings.categorical,
    linear: str | Sequence[str] = Settings.linear,
    missing: Codes | None = None,
    real: Codes | None = None,
    genotype_pcs: int | None = Settings.genotype_pcs,
    kinship: Address | None = None,
    groups: str | None = Settings.groups,
    views: str | Sequence[str] = Settings.views,
    keep_outliers: bool = Settings.keep_outliers,
    seed: int = Settings.seed,
    client: Cluster | None = None,
    progress: bool = True,
) -> Nested:
    """Score `cross_validate` as a whole, by repeating it inside each outer fold, and classify on its features.

    A `best_model` is tuned again over the grid that it was chosen from.

    Parameters
    ----------
    model : estimator, Model or str
        Such as `MTCoReg()`, or a model's name as `run` takes it.
    study : Study
        The views and phenotypes.
    gamma, lam : float or list, optional
        The values to try. A value of lam may be a tuple with a penalty for each view. Where one is not given, the
        estimator's own value is kept, and if that is None the default grid is searched.
    folds : int
        The folds of cross-validation.
    outcome : str, optional
        The phenotype to predict. CCA needs none.
    positive, covariates, categorical, linear, missing, real, genotype_pcs, kinship, groups, views, keep_outliers
        Who and what is analysed. `run` describes each.
    seed, client, progress
        As for `run`.

    Returns
    -------
    Nested
    """
    return _take(nest, study, untuned(settings_among(locals())), client, progress)


def stability(
    model: AnyModel,
    study: Study,
    *,
    gamma: float | None = None,
    lam: Penalty | None = None,
    resamples: int = Settings.resamples,
    scheme: Literal["bootstrap", "pairs"] = Settings.scheme,
    outcome: str | None = Settings.outcome,
    positive: str | float | None = Settings.positive,
    covariates: str | Sequence[str] = Settings.covariates,
    categorical: str | Sequence[str] = Settings.categorical,
    linear: str | Sequence[str] = Settings.linear,
    missing: Codes | None = None,
    real: Codes | None = None,
    genotype_pcs: int | None = Settings.genotype_pcs,
    kinship: Address | None = None,
    groups: str | None = Settings.groups,
    views: str | Sequence[str] = Settings.views,
    keep_outliers: bool = Settings.keep_outliers,
    seed: int = Settings.seed,
    client: Cluster | None = None,
    progress: bool = True,
) -> Stability:
    """Refit a model on resamples, and count how often it selects each feature.

    Nothing is tuned. To read the frequencies at a threshold or an error bound, use the record's `selected`.

    Parameters
    ----------
    model : estimator, Model or str
        Such as `MTCoReg()`, or a model's name as `run` takes it.
    study : Study
        The views and phenotypes.
    gamma, lam : float, optional
        One value of each, in place of the estimator's own or the model's default.
    resamples : int
        The number of refits.
    scheme : {"bootstrap", "pairs"}
        Draw subjects with replacement, or in complementary halves, which a bound on false selections needs.
    outcome : str, optional
        The phenotype to predict. CCA needs none.
    positive, covariates, categorical, linear, missing, real, genotype_pcs, kinship, groups, views, keep_outliers
        Who and what is analysed. `run` describes each.
    seed, client, progress
        As for `run`.

    Returns
    -------
    Stability
    """
    return _take(_refit_at_given_point, study, settings_among(locals()), client, progress, tune=False)


def stability_path(
    model: AnyModel,
    study: Study,
    *,
    gamma: float | None = None,
    lam: Penalties | None = None,
    resamples: int = Settings.resamples,
    scheme: Literal["bootstrap", "pairs"] = Settings.scheme,
    outcome: str | None = Settings.outcome,
    positive: str | float | None = Settings.positive,
    covariates: str | Sequence[str] = Settings.covariates,
    categorical: str | Sequence[str] = Settings.categorical,
    linear: str | Sequence[str] = Settings.linear,
    missing: Codes | None = None,
    real: Codes | None = None,
    genotype_pcs: int | None = Settings.genotype_pcs,
    kinship: Address | None = None,
    groups: str | None = Settings.groups,
    views: str | Sequence[str] = Settings.views,
    keep_outliers: bool = Settings.keep_outliers,
    seed: int = Settings.seed,
    client: Cluster | None = None,
    progress: bool = True,
) -> StabilityPath:
    """Count selections as `stability` does, at several values of lam on the same resamples.

    Parameters
    ----------
    model : estimator, Model or str
        Such as `MTCoReg()`, or a model's name as `run` takes it.
    study : Study
        The views and phenotypes.
    gamma : float, optional
        One value, in place of the estimator's own or the model's default.
    lam : list, optional
        The penalties. By default they run from twice the estimator's own to half of it.
    resamples : int
        The number of refits.
    scheme : {"bootstrap", "pairs"}
        Draw subjects with replacement, or in complementary halves, which a bound on false selections needs.
    outcome : str, optional
        The phenotype to predict. CCA needs none.
    positive, covariates, categorical, linear, missing, real, genotype_pcs, kinship, groups, views, keep_outliers
        Who and what is analysed. `run` describes each.
    seed, client, progress
        As for `run`.

    Returns
    -------
    StabilityPath
    """
    options = settings_among(locals())

    def step(context: Context) -> StabilityPath:
        grid = Grid.of(context.model, context.settings)
        if len(grid.gammas) > 1:
            raise InputError("`stability_path` takes one gamma. Choose it with `cross_validate`.")
        points = [Point(grid.gammas[0], tuple(each)) for each in grid.lams or ()]
        return trace_path(context, around(points[0]) if lam is None else points)

    return _take(step, study, options, client, progress, tune=False)


def permutation_test(
    model: AnyModel,
    study: Study,
    *,
    permutations: int = 999,
    gamma: float | Sequence[float] | None = None,
    lam: Penalties | None = None,
    folds: int = Settings.folds,
    outcome: str | None = Settings.outcome,
    positive: str | float | None = Settings.positive,
    covariates: str | Sequence[str] = Settings.covariates,
    categorical: str | Sequence[str] = Settings.categorical,
    linear: str | Sequence[str] = Settings.linear,
    missing: Codes | None = None,
    real: Codes | None = None,
    genotype_pcs: int | None = Settings.genotype_pcs,
    kinship: Address | None = None,
    groups: str | None = Settings.groups,
    views: str | Sequence[str] = Settings.views,
    keep_outliers: bool = Settings.keep_outliers,
    seed: int = Settings.seed,
    client: Cluster | None = None,
    progress: bool = True,
) -> PermutationTest:
    """Test whether the views predict the outcome beyond the covariates or, for CCA, whether they are associated.

    A `best_model` is tested over the grid that it was chosen from.

    Parameters
    ----------
    model : estimator, Model or str
        Such as `MTCoReg()`, or a model's name as `run` takes it.
    study : Study
        The views and phenotypes.
    permutations : int
        How many to draw. Each costs a whole `cross_validate`.
    gamma, lam : float or list, optional
        The values to try. A value of lam may be a tuple with a penalty for each view. Where one is not given, the
        estimator's own value is kept, and if that is None the default grid is searched.
    folds : int
        The folds of cross-validation.
    outcome : str, optional
        The phenotype to predict. CCA needs none.
    positive, covariates, categorical, linear, missing, real, genotype_pcs, kinship, groups, views, keep_outliers
        Who and what is analysed. `run` describes each.
    seed, client, progress
        As for `run`.

    Returns
    -------
    PermutationTest
    """
    options = untuned(settings_among(locals()))
    check_count("permutations", permutations, 1)
    return _take(permute, study, options, client, progress)


def ld_blocks(study: Study, view: str, *, client: Cluster | None = None) -> RegionSet:
    """Find the runs of neighbouring, correlated SNPs in a view of genotypes, for `Stability.regions`.

    Parameters
    ----------
    study : Study
        The study. All its subjects who have the view are used.
    view : str
        The name of a view of genotypes.
    client : Client, cluster or str, optional
        As for `run`.

    Returns
    -------
    RegionSet
    """
    if study.meta[view := find_view(study.meta, view)].kind != "genotypes":
        raise InputError(f"LD blocks are for genotypes, and view {view!r} is of kind {study.meta[view].kind}.")
    cohort = Cohort.of(study.phenotypes(), Settings(), exclusions(study.present, Settings(views=[view]), True))
    with _execution(study, cohort.keep, [view], client, False) as execution:
        return find_blocks(execution([view], cohort.keep), cohort.design, view, study.meta[view].features)


def _refit_at_given_point(context: Context) -> Stability:
    if (point := Grid.of(context.model, context.settings).only_point) is None:
        raise InputError("`stability` takes one gamma and one lam. Choose them with `cross_validate`.")
    return refit(context, point)


def _take[Record: Association | Tuning | Nested | Stability | StabilityPath | PermutationTest](
    step: Callable[[Context], Record],
    study: Study,
    options: Mapping[str, Any],
    client: Any,
    progress: bool,
    *,
    tune: bool = True,
    every_view: bool = True,
) -> Record:
    """Take one step, and warn of all that a run would."""
    with context_of(study, options, client, progress=progress, tune=tune, every_view=every_view) as context:
        record = step(context)
    for text in (*record.setup.warnings(), *record.warnings):
        warnings.warn(text, AnalysisWarning, stacklevel=3)
    return record


@contextmanager
def context_of(
    study: Study,
    options: Mapping[str, Any],
    client: Any,
    *,
    progress: bool = False,
    tune: bool = True,
    every_view: bool,
) -> Iterator[Context]:
    """Check the options, connect to the cluster, and settle who is used."""
    choices, cohort = prepare(study, options, tune=tune, every_view=every_view)
    with _execution(study, cohort.keep, choices.settings.views, client, progress) as execution:
        yield begin(choices, study, study.phenotypes(), execution, every_view=every_view)


@contextmanager
def _execution(
    study: Study, keep: np.ndarray, views: Sequence[str], client: Any, progress: bool
) -> Iterator[Execution]:
    cluster = ClusterChoice(client)
    with cluster.connect() as connected:
        execution = Execution(connected, study, progress=progress)
        try:
            if cluster.existing:
                check_cluster(connected, TaskData.of(study, views, keep))
            yield execution
        finally:
            if not cluster.existing:  # A cluster that stays keeps the views a little longer, for the next call.
                execution.release()
