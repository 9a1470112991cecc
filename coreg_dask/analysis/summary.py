"""A run's facts, as `summary.json` holds them. Nothing here depends on the clock, the cluster or the output folder."""

from __future__ import annotations

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

import coreg_dask
from coreg_dask.analysis.conclusions import conclude, headline
from coreg_dask.analysis.tuning import beyond_luck
from coreg_dask.resampling.bounds import ASSUMPTIONS
from coreg_dask.resampling.jobs import Arrays

if TYPE_CHECKING:
    from coreg_dask.analysis.result import Result

_LEVEL = 0.05


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "dask", "zarr")}
    return {"coreg-dask": coreg_dask.__version__, "python": platform.python_version(), **libraries}


def summarise(result: Result) -> dict[str, Any]:
    settings, cohort, point, test = result.settings, result.cohort, result.stability.point, result.permutation_test
    given = settings.lam or []
    facts = {
        "settings": settings.as_dict(),
        "study": result.study,
        "subjects": {
            "used": len(cohort.keep),
            "dropped": len(cohort.dropped),
            "dropped_by_reason": cohort.dropped.groupby("reason")["subject"].agg(list).to_dict(),
            "left_out_of_study": len(result.left_out),
            "groups": int(cohort.design.families.max()) + 1 if cohort.groups else None,
            "positive": int(np.count_nonzero(np.asarray(cohort.design.outcome))) if cohort.design.binary else None,
        },
        "chosen": {
            "gamma": None if settings.recipe.canonical else point.gamma,
            "lam": point.penalty,
            "tuned": settings.point is None,
            "on_edge_of_grid": result.tuning.tuned.on_edge or (len(given) > 1 and list(point.lam) == min(given)),
        },
        "tuning_scores": _known(result.tuning.scores),
        "nested_scores": result.nested and _known(result.nested.scores),
        "permutation_test": test
        and {
            "statistic": test.statistic,
            "observed": test.observed,
            "permutations": len(test.null),
            "p_value": test.p_value,
        },
        "outcome_predicted": _holds(result, "rss"),
        "views_agree": _holds(result, "correlation"),
        "views": {view: _view(result, view) for view in result.metas},
        "bound_assumes": ASSUMPTIONS if result.bounds else None,
        "convergence": _convergence(result),
        "versions": result.versions,
    }
    return {"headline": headline(result, facts), "conclusions": conclude(result, facts), **facts}


def _known(scores: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 6) for name, value in scores.items() if np.isfinite(value)}


def _holds(result: Result, score: str) -> bool | None:
    """Judge by the permutation test, or else by nested cross-validation, or else by the tuning scores."""
    tuned, test = result.tuning.tuned, result.permutation_test
    if test and test.statistic == score and 1 / (1 + len(test.null)) <= _LEVEL:
        return test.p_value <= _LEVEL
    scores = result.nested.scores if result.nested else tuned.scores[tuned.lowest if score == "rss" else tuned.chosen]
    if np.isnan(scores[score]):
        return None
    return beyond_luck(scores, score, int(tuned.home.max()) + 1, len(tuned.home))


def _view(result: Result, view: str) -> dict[str, Any]:
    meta, regions, bounds = result.metas[view], result.regions(view), result.bounds
    return {
        "kind": meta.kind,
        "features": meta.width,
        "constant": int(meta.width - result.stability.varying(view).sum()),
        "dropped_at_ingest": meta.dropped,
        "left_and_right_known": meta.geometry.get("handedness_known"),
        "mean_selected": result.stability.mean_selected(view),
        "threshold": result.thresholds[view],
        "bound": bounds and asdict(bounds[view]),
        "stable": len(result.ranked(view, result.thresholds[view])),
        "stable_regions": None if regions is None else regions.groupby("kind")["selected"].sum().to_dict(),
        "regions_from": {each.kind: each.origin for each in result.region_sets if each.view == view and each.origin},
    }


def _convergence(result: Result) -> dict[str, Any]:
    def count(arrays: Arrays) -> dict[str, int]:
        return {"fits": len(arrays["converged"]), "unconverged": int(np.count_nonzero(~arrays["converged"]))}

    tuned, refits, test = result.tuning.tuned, result.stability.arrays, result.permutation_test
    stages = {
        "tuning": {"fits": len(tuned.points) * (int(tuned.home.max()) + 1), "unconverged": int(tuned.unconverged.sum())}
    }
    others = {"refits": result.stability, "lasso": result.lasso, "path": result.path, "nested": result.nested}
    stages |= {name: count(step.arrays) for name, step in others.items() if step}
    if test:
        stages["permutations"] = {"unconverged": test.unconverged}
    empty = ~refits["has_theta"].all(axis=1) & bool(result.stability.point.gamma)
    return {
        "converged": not any(stage["unconverged"] for stage in stages.values()),
        "worst_optimality": float(f"{refits['optimality'].max():.3g}"),
        "refits_with_a_view_without_theta": int(empty.sum()),
        **stages,
    }
