"""Starting and resuming runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Literal

from coreg_dask.cluster.clients import Cluster, ClusterChoice
from coreg_dask.cluster.detaching import identify_scheduler, leave_with
from coreg_dask.cluster.preflight import check_cluster, check_output
from coreg_dask.cluster.task_data import TaskData
from coreg_dask.errors import InputError
from coreg_dask.resampling.rules import SelectionRule
from coreg_dask.runs.driver import drive, drive_queued, start_process
from coreg_dask.runs.handle import Run
from coreg_dask.runs.request import study_of
from coreg_dask.runs.result import Overview, Result
from coreg_dask.runs.several import request_of
from coreg_dask.settings import Settings
from coreg_dask.store.addresses import Address, exists
from coreg_dask.store.run_owner import Owner
from coreg_dask.store.study import Study, open_study

if TYPE_CHECKING:
    from coreg_dask.analysis.calls import AnyModel, Codes, Penalties


def run(
    study: Study | Address,
    output: Address,
    *,
    outcome: str | Sequence[str] | None = Settings.outcome,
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
    model: AnyModel = Settings.model,
    loss: Literal["squared", "logistic"] | None = None,
    init: Literal["outcome", "ridge"] | None = None,
    components: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    gamma: float | Sequence[float] | None = None,
    lam: Penalties | None = None,
    folds: int = Settings.folds,
    fdr: float = Settings.fdr,
    null_draws: int = Settings.null_draws,
    resamples: int = Settings.resamples,
    scheme: Literal["bootstrap", "pairs"] = Settings.scheme,
    threshold: float | None = None,
    max_false: float | None = None,
    rule: SelectionRule | None = None,
    regions: Mapping[str, Address | Sequence[Address]] | None = None,
    region_labels: Mapping[str, Address] | None = None,
    gene_window: float = 0.0,
    nested: bool = Settings.nested,
    path: bool = Settings.path,
    permutations: int = Settings.permutations,
    seed: int = Settings.seed,
    client: Cluster | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    progress: bool = True,
) -> Result | Overview:
    """Find loci, tune a model, refit it on resamples, and write the tables, maps and report.

    The same call again resumes. The options from `fdr` to `permutations`, but for `scheme`, may change then.

    Parameters
    ----------
    study : Study, path or URL
        The views and phenotypes.
    output : path or URL
        The folder for the results.
    outcome : str or list of str, optional
        The phenotype to predict: a measurement or classes. CCA needs none. Give a list or a pattern for several.
    positive : str or number, optional
        The level of the outcome to set against the rest.
    covariates : str or list of str
        Phenotypes that are removed inside every fit. Columns of text are categories.
    categorical : str or list of str
        Covariates, or the outcome, whose numbers are codes for categories.
    linear : str or list of str
        Covariates of a few whole numbers that are to be a trend. Otherwise each of those numbers is a category.
    missing, real : dict, optional
        For a phenotype, the values that stand for missing, such as `{"score": [888]}`; and those that only look so.
    genotype_pcs : int, optional
        So many principal components of the genotypes join the covariates. By default, those that stand out.
    kinship : path or "none", optional
        A KING or GCTA file of kinship, or "none" to take everyone for unrelated. By default it is estimated.
    groups : str, optional
        The column of families, which stay together in every fold, draw and permutation. Relatives are added to them.
    views : str or list of str
        The views to use. By default, all of them.
    keep_outliers : bool
        Use subjects whose view is on another scale than everyone else's. Otherwise they count as lacking that view.
    model : str, estimator or Model
        "mtcoreg", "coreg", "lasso", "scca" (sparse CCA), "rcca" (ridge CCA), an estimator, or a model of your own.
    loss, init, components, tol, max_iter : optional
        The model's parameters, which the estimators describe. By default, the model's own.
    gamma, lam : float or list, optional
        The values to try. A value of lam may be a tuple with a penalty for each view. Where one is not given, the
        estimator's own value is kept, and if that is None the default grid is searched.
    folds : int
        The folds of cross-validation.
    fdr : float
        The false discovery rate at which loci are called found, in each view.
    null_draws : int
        The permutations from which the loci's error rates are estimated. With 0, no loci are sought.
    resamples : int
        The number of refits.
    scheme : {"bootstrap", "pairs"}
        Draw subjects with replacement, or in complementary halves, which a bound on false selections needs.
    threshold : float, default 0.9
        The frequency from which a feature is stable.
    max_false : float, optional
        Set each view's threshold for at most so many expected false selections. It needs `scheme="pairs"`.
    rule : SelectionRule, optional
        A rule of your own, in place of `threshold` or `max_false`.
    regions : dict, optional
        For a view, an atlas, a list of gene ranges or a table of regions, or a list of such files.
    region_labels : dict, optional
        For a view, its atlas's codes and names. By default, a file of the same name beside the atlas.
    gene_window : float
        Widen each gene by so many kilobases on both sides.
    nested : bool
        Score the tuning itself on outer folds, and classify on its features.
    path : bool
        Add frequencies from twice the chosen lam to half of it.
    permutations : int
        Add a permutation test of this size. Each permutation costs a whole tuning.
    seed : int
        It fixes every fold, draw and permutation, on any cluster.
    client : Client, cluster or str, optional
        A Dask client, a cluster object or a scheduler's address. By default the active client, or else threads.
    workers : int, optional
        Start so many worker processes.
    memory_limit : str or int, optional
        The memory of each of those, such as "4GB".
    progress : bool
        Show progress bars.

    Returns
    -------
    Result or Overview
        An `Overview` for several traits, or for three or more classes.
    """
    arguments = dict(locals())
    cluster = ClusterChoice(client, workers, memory_limit)
    study = study_of(arguments)
    request, cohort = request_of(study, arguments)
    with cluster.connect() as connected:
        if cluster.existing:
            check_cluster(connected, TaskData.of(study, request.settings.views, cohort.keep))
        with Owner(request.store) as owner:
            return drive(request, owner, study, connected, progress, request.open(study))


def submit(
    study: Study | Address,
    output: Address,
    *,
    outcome: str | Sequence[str] | None = Settings.outcome,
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
    model: AnyModel = Settings.model,
    loss: Literal["squared", "logistic"] | None = None,
    init: Literal["outcome", "ridge"] | None = None,
    components: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    gamma: float | Sequence[float] | None = None,
    lam: Penalties | None = None,
    folds: int = Settings.folds,
    fdr: float = Settings.fdr,
    null_draws: int = Settings.null_draws,
    resamples: int = Settings.resamples,
    scheme: Literal["bootstrap", "pairs"] = Settings.scheme,
    threshold: float | None = None,
    max_false: float | None = None,
    rule: SelectionRule | None = None,
    regions: Mapping[str, Address | Sequence[Address]] | None = None,
    region_labels: Mapping[str, Address] | None = None,
    gene_window: float = 0.0,
    nested: bool = Settings.nested,
    path: bool = Settings.path,
    permutations: int = Settings.permutations,
    seed: int = Settings.seed,
    client: Cluster | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
) -> Run:
    """Start a `run` that goes on after this process has ended, and return at once.

    With no cluster it goes on in a background process.

    Parameters
    ----------
    study : Study, path or URL
        The views and phenotypes. A study in memory is first saved as `study.zarr` in `output`.
    output : path or URL
        The folder for the results. On a cluster, the workers must be able to write there.
    outcome, positive
        What is predicted.
    covariates, categorical, linear, missing, real, genotype_pcs, kinship, groups, views, keep_outliers
        Who and what is analysed. `run` describes each of these, and those below.
    model, loss, init, components, tol, max_iter, gamma, lam, folds
        The model and its tuning.
    resamples, scheme, threshold, max_false, rule, regions, region_labels, gene_window
        The refits, and what counts as stable.
    fdr, null_draws, nested, path, permutations, seed
        The other steps, and the seed of all of them.
    client, workers, memory_limit
        Where the work is done.

    Returns
    -------
    Run
        A handle to watch it, cancel it, wait for it or read its result.
    """
    arguments = dict(locals())
    cluster = ClusterChoice(client, workers, memory_limit)
    study = study_of(arguments)
    request, cohort = request_of(study, arguments)
    with ExitStack() as stack:
        if connected := cluster.existing and stack.enter_context(cluster.connect()):
            check_cluster(connected, TaskData.of(study, request.settings.views, cohort.keep))
            check_output(connected, request.store)
        owner = stack.enter_context(Owner(request.store))
        if not study.address:
            study = _saved(study, f"{request.folder}/study.zarr")
            request = request.of_saved(study)
        request.open(study)
        if connected:
            owner.report(state="queued", **identify_scheduler(connected))
            leave_with(connected, f"coreg-run-{owner.token}", partial(drive_queued, request, owner.token))
        else:
            call = partial(drive_queued, request, owner.token, workers=workers, memory_limit=memory_limit)
            owner.report(state="queued", **start_process(call))
    return Run(request.folder, submitted=True)


def _saved(study: Study, address: str) -> Study:
    if not exists(f"{address}/zarr.json"):
        return study.save(address)
    if (saved := open_study(address)).fingerprint != study.fingerprint:
        raise InputError(f"{address} holds another study. Choose another folder.")
    saved.samples, saved.meta = study.samples, study.meta
    return saved
