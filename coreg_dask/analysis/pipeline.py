"""The order of the steps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coreg_dask.analysis.findings import Findings
from coreg_dask.models.base import Model
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.rules import SelectionRule
from coreg_dask.steps.ancestry import Ancestry, estimate_ancestry
from coreg_dask.steps.correlations import correlate
from coreg_dask.steps.ld_blocks import find_blocks
from coreg_dask.steps.nested import nest
from coreg_dask.steps.path import around, trace_path
from coreg_dask.steps.permutations import permute
from coreg_dask.steps.selection import Selection
from coreg_dask.steps.setup import Context, Executor, Setup
from coreg_dask.steps.stability import refit, refit_lasso
from coreg_dask.steps.tuning import tune
from coreg_dask.steps.verdict import judge


def begin(
    setup: Setup, model: Model, executor: Executor, earlier: Findings | None = None
) -> tuple[Context, Ancestry | None]:
    """Take the step that all others need: ancestry, whose components join the covariates."""
    context = Context(setup, model, setup.cohort.design, executor)
    if (ancestry := earlier.ancestry if earlier else estimate_ancestry(context)) is None:
        return context, None
    covariates = np.hstack([context.design.covariates, ancestry.components])
    return replace(context, design=replace(context.design, covariates=covariates)), ancestry


def take_steps(
    setup: Setup,
    model: Model,
    executor: Executor,
    rule: SelectionRule,
    regions: Sequence[RegionSet],
    earlier: Findings | None,
) -> dict[str, Any]:
    """Return the records that the settings ask for, under their names in `Findings`.

    A record of the `earlier` analysis stands unless a setting that it depends on has changed. So a run that is given
    again keeps its choices, whatever has become of the rules that made them.
    """
    settings = setup.settings

    def kept(name: str, *depends_on: str) -> Any:
        same = earlier and all(getattr(settings, each) == getattr(earlier.settings, each) for each in depends_on)
        return getattr(earlier, name) if same else None

    context, ancestry = begin(setup, model, executor, earlier)
    tuning = kept("tuning") or tune(context)
    stability = kept("stability", "resamples") or refit(context, tuning.point)
    stable = Selection.of(stability, rule)  # A bound that cannot be met is refused before any further work.
    lasso = kept("lasso", "resamples") or refit_lasso(context, tuning)
    stable = stable.with_regions([*(earlier.region_sets if earlier else _ld_blocks(context)), *regions])
    records = {
        "feature_correlations": kept("feature_correlations", "resamples") or correlate(context, stability),
        "lasso_correlations": kept("lasso_correlations", "resamples") or (lasso and correlate(context, lasso)),
        "path": (kept("path", "resamples") or trace_path(context, around(tuning.point))) if settings.path else None,
    }
    nested = (kept("nested") or nest(context)) if settings.nested else None
    test = (kept("permutation_test", "permutations") or permute(context)) if settings.permutations else None
    return records | {
        "ancestry": ancestry,
        "tuning": tuning,
        "stability": stability,
        "lasso": lasso,
        "stable": stable,
        "nested": nested,
        "permutation_test": test,
        "verdict": kept("verdict", "nested", "permutations") or judge(tuning, nested, test),
    }


def _ld_blocks(context: Context) -> list[RegionSet]:
    cohort, metas = context.setup.cohort, context.setup.metas
    return [
        find_blocks(context.executor([view], cohort.keep), cohort.design, view, meta.features)
        for view, meta in metas.items()
        if meta.kind == "genotypes"
    ]
