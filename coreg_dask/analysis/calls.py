"""The calls that take one step each and keep its result in memory. `run` takes them all, and stores them.

Each takes the `DesignOptions`, and `client`: a Dask client, a cluster or a scheduler's address. Without one, the
active client is used, or else an embedded cluster.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

import numpy as np

from coreg_dask.analysis.execution import Execution
from coreg_dask.analysis.permutations import PermutationTest
from coreg_dask.analysis.regions import find_blocks
from coreg_dask.analysis.settings import DesignOptions, Settings, find_view
from coreg_dask.analysis.stability import Stability, StabilityPath
from coreg_dask.analysis.steps import Steps
from coreg_dask.analysis.tuning import Nested, Tuning
from coreg_dask.cluster.clients import Place
from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import InputError
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.solvers.recipe import Point, check_count
from coreg_dask.store.study import Study

_ONLY_FOR_RUNS = {
    "threshold": "stability(...).selected(threshold=...)",
    "max_false": "stability(...).selected(max_false=...)",
    "nested": "`nested_cross_validate`",
    "path": "`stability_path`",
}


@contextmanager
def _execution(study: Study, keep: np.ndarray, views: list[str], client: Any, progress: bool) -> Iterator[Execution]:
    place = Place(client)
    with place.connect() as connected:
        execution = Execution(connected, study, keep, progress=progress)
        try:
            if place.existing:
                execution.check(views)
            yield execution
        finally:
            if not place.existing:  # A cluster that stays keeps the views a little longer, for the next call.
                execution.release()


@contextmanager
def _steps(model: Any, study: Study, client: Any, progress: bool, **options: Any) -> Iterator[Steps]:
    if unused := [name for name in _ONLY_FOR_RUNS if options.get(name)]:
        raise InputError(f"This call would ignore {unused[0]}. Give it to `run`, or use {_ONLY_FOR_RUNS[unused[0]]}.")
    settings, cohort = Settings.of(study, model, **options)
    with _execution(study, cohort.keep, settings.views, client, progress) as execution:
        yield Steps(settings, cohort, study.meta, execution)


def cross_validate(
    model: Any,
    study: Study,
    *,
    gamma: float | Sequence[float] | None = None,
    lam: Any = None,
    folds: int = 10,
    client: Any = None,
    progress: bool = True,
    **design: Unpack[DesignOptions],
) -> Tuning:
    """Score a model on held-out subjects over a grid, and choose a point.

    `gamma` and `lam` are lists of values to try; a value of lam may be a tuple with one number for each view. Where
    one is not given, the model's own value is kept, and if that is None the default grid is searched.
    """
    with _steps(model, study, client, progress, gamma=gamma, lam=lam, folds=folds, **design) as steps:
        return steps.tuning


def nested_cross_validate(
    model: Any,
    study: Study,
    *,
    gamma: float | Sequence[float] | None = None,
    lam: Any = None,
    folds: int = 10,
    client: Any = None,
    progress: bool = True,
    **design: Unpack[DesignOptions],
) -> Nested:
    """Score `cross_validate` as a whole, by repeating it inside each outer fold, and classify on its features."""
    gamma, lam = _searched(model, gamma, lam)
    with _steps(_untuned(model), study, client, progress, gamma=gamma, lam=lam, folds=folds, **design) as steps:
        return steps.nested


def stability(
    model: Any,
    study: Study,
    *,
    resamples: int = 100,
    scheme: str = "bootstrap",
    client: Any = None,
    progress: bool = True,
    **design: Unpack[DesignOptions],
) -> Stability:
    """Refit a model on "bootstrap" draws or on complementary "pairs" of half-samples, and count its selections."""
    with _steps(model, study, client, progress, tune=False, resamples=resamples, scheme=scheme, **design) as steps:
        if steps.settings.point is None:
            raise InputError("`stability` takes one gamma and one lam. Choose them with `cross_validate`.")
        return steps.stability


def stability_path(
    model: Any,
    study: Study,
    *,
    lam: Any = None,
    resamples: int = 100,
    scheme: str = "bootstrap",
    client: Any = None,
    progress: bool = True,
    **design: Unpack[DesignOptions],
) -> StabilityPath:
    """`stability` at each of a list of `lam`, by default from twice the model's own to half of it."""
    options = {"tune": False, "lam": lam, "resamples": resamples, "scheme": scheme}
    with _steps(model, study, client, progress, **options, **design) as steps:
        if len(steps.settings.gamma) > 1:
            raise InputError("`stability_path` takes one gamma. Choose it with `cross_validate`.")
        points = [Point(steps.settings.gamma[0], tuple(each)) for each in steps.settings.lam or ()]
        return steps.path(None if lam is None else points)


def permutation_test(
    model: Any,
    study: Study,
    *,
    permutations: int = 999,
    gamma: float | Sequence[float] | None = None,
    lam: Any = None,
    folds: int = 10,
    client: Any = None,
    progress: bool = True,
    **design: Unpack[DesignOptions],
) -> PermutationTest:
    """Test whether the views predict the outcome beyond the covariates or, for CCA, whether they are associated.

    Each permutation costs a whole `cross_validate`. A `best_model` is tested over the grid that it was chosen from.
    """
    check_count("permutations", permutations, 1)
    gamma, lam = _searched(model, gamma, lam)
    options = {"gamma": gamma, "lam": lam, "folds": folds, "permutations": permutations}
    with _steps(_untuned(model), study, client, progress, **options, **design) as steps:
        return steps.permutation_test


def ld_blocks(study: Study, view: str, *, client: Any = None) -> RegionSet:
    """Find the runs of neighbouring, correlated SNPs in a view of genotypes, for `Stability.regions`."""
    if study.meta[view := find_view(study.meta, view)].kind != "genotypes":
        raise InputError(f"LD blocks are for genotypes, and view {view!r} is of kind {study.meta[view].kind}.")
    cohort = Cohort.of(study.samples)
    with _execution(study, cohort.keep, [view], client, False) as execution:
        return find_blocks(execution([view]), cohort.design, view, study.meta[view].features)


def _searched(model: Any, gamma: Any, lam: Any) -> tuple[Any, Any]:
    grid = getattr(model, "tuned_over_", {})
    return grid.get("gamma") if gamma is None else gamma, grid.get("lam") if lam is None else lam


def _untuned(model: Any) -> Any:
    """A point that was chosen on these subjects would flatter any score on them."""
    return type(model)(**model.get_params() | {"lam": None}) if hasattr(model, "tuned_over_") else model
