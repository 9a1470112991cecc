"""The order of the steps."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from coreg_dask.analysis.findings import Findings, with_selection
from coreg_dask.analysis.options import Choices
from coreg_dask.errors import AnalysisWarning
from coreg_dask.models.base import Point
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.jobs import Executor
from coreg_dask.resampling.rules import SelectionRule
from coreg_dask.steps.association import associate_views
from coreg_dask.steps.correlations import correlate
from coreg_dask.steps.ld_blocks import find_blocks
from coreg_dask.steps.links import link_loci
from coreg_dask.steps.nested import nest
from coreg_dask.steps.path import around, trace_path
from coreg_dask.steps.permutations import permute
from coreg_dask.steps.population import Estimates, Population
from coreg_dask.steps.selection import Selection
from coreg_dask.steps.setup import Context, Setup
from coreg_dask.steps.sparsity import sparse_enough
from coreg_dask.steps.stability import refit, refit_lasso
from coreg_dask.steps.tuning import Grid, Tuning, tune
from coreg_dask.steps.verdict import judge
from coreg_dask.store.study import Study

_structures: WeakKeyDictionary[Study, Estimates] = WeakKeyDictionary()
"""Ancestry and kinship depend on no phenotype, so calls on one study share them."""


def begin(
    choices: Choices,
    study: Study,
    samples: pd.DataFrame,
    executor: Executor,
    *,
    every_view: bool = True,
    earlier: Setup | None = None,
) -> Context:
    """Settle who is used and what is adjusted for, which takes a look at the views. An `earlier` setup stands."""
    settings, model, known = choices.settings, choices.model, _structures.setdefault(study, Estimates())
    population = Population(
        samples, study.present, study.family_ids, study.every_meta(), settings, executor, choices.pairs, known
    )
    if earlier:
        return Context(replace(earlier, settings=settings), model, executor, population)
    cohort = population.cohort(every_view=every_view)
    for text in population.outlier_names():
        warnings.warn(text, AnalysisWarning, stacklevel=4)
    description = model.describe(Grid.of(model, settings).gammas, len(settings.views), settings.outcome is not None)
    setup = Setup(settings, description, cohort, population.describe(cohort), choices.metas(study))
    return Context(setup, model, executor, population)


def take_steps(
    context: Context, rule: SelectionRule, regions: Sequence[RegionSet], earlier: Findings | None
) -> dict[str, Any]:
    """Return the records that the settings ask for, under their names in `Findings`.

    A record of the `earlier` analysis stands unless a setting that it depends on has changed. So a run that is given
    again keeps its choices, whatever has become of the rules that made them.
    """
    settings = context.settings

    def kept(name: str, *depends_on: str) -> Any:
        same = earlier and all(getattr(settings, each) == getattr(earlier.settings, each) for each in depends_on)
        return getattr(earlier, name) if same else None

    association = links = None
    if settings.outcome and settings.null_draws:
        association = kept("association", "null_draws") or associate_views(context)
        links = kept("links", "null_draws") or link_loci(context, association)
    tuning = kept("tuning") or tune(context)
    region_sets = [*(earlier.region_sets if earlier else _ld_blocks(context)), *regions]
    stability = kept("stability", "resamples", "max_false")
    if not stability:
        point, stability = _resampling_point(context, tuning, region_sets), kept("stability", "resamples")
        stability = stability if stability and stability.point == point else refit(context, point, tuning.point)
    stable = Selection.of(stability, rule, region_sets)  # A bound that cannot be met is refused before further work.
    if earlier and stability is earlier.stability:
        lasso, correlations = earlier.lasso, (earlier.feature_correlations, earlier.lasso_correlations)
    else:
        lasso = refit_lasso(context, tuning, stability.point)
        correlations = correlate(context, stability), correlate(context, lasso) if lasso else None
    path = (kept("path", "resamples") or trace_path(context, around(tuning.point))) if settings.path else None
    nested = (kept("nested") or nest(context)) if settings.nested else None
    test = (kept("permutation_test", "permutations") or permute(context)) if settings.permutations else None
    return {
        "setup": context.setup,
        "ancestry": earlier.ancestry if earlier else context.population.structure.ancestry,
        "association": association and with_selection(association.at(settings.fdr), stable),
        "links": links,
        "tuning": tuning,
        "stability": stability,
        "lasso": lasso,
        "stable": stable,
        "feature_correlations": correlations[0],
        "lasso_correlations": correlations[1],
        "path": path,
        "nested": nested,
        "permutation_test": test,
        "verdict": kept("verdict", "nested", "permutations") or judge(tuning, nested, test),
    }


def _resampling_point(context: Context, tuning: Tuning, region_sets: Sequence[RegionSet]) -> Point:
    """A lam that the user gave as the only one is kept."""
    settings = context.settings
    if settings.max_false is None or len(settings.lam or ()) == 1:
        return tuning.point
    return sparse_enough(context, tuning.point, settings.max_false, region_sets)


def _ld_blocks(context: Context) -> list[RegionSet]:
    keep, design = context.setup.cohort.keep, context.design
    plain = replace(design, covariates=design.covariates[:, :0])
    return [
        find_blocks(context.executor([view], keep), plain, view, meta.features)
        for view, meta in context.setup.metas.items()
        if meta.kind == "genotypes"
    ]
