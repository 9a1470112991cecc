"""A run's facts, as `summary.json` holds them. They name no subject or folder, and depend on no clock or cluster."""

from dataclasses import asdict
from typing import Any

import numpy as np

from coreg_dask.analysis.findings import Findings
from coreg_dask.report.conclusions import conclude, headline
from coreg_dask.report.words import file_name


def summarise(result: Findings) -> dict[str, Any]:
    settings, cohort, point, test = result.settings, result.cohort, result.tuning.point, result.permutation_test
    facts = {
        "settings": settings.as_dict() | {"gamma": sorted(set(result.tuning.gamma.tolist()))},
        "study": {
            "name": result.study["address"] and file_name(result.study["address"]),
            **{name: result.study[name] for name in ("fingerprint", "phenotypes", "edited")},
            "selection": {name: each for name, each in result.study.get("selection", {}).items() if name != "resolved"},
        },
        "subjects": {
            "used": len(cohort.keep),
            "dropped": len(cohort.dropped),
            "dropped_by_reason": cohort.dropped.groupby("reason").size().to_dict(),
            "left_out_of_study": len(result.left_out),
            "groups": result.setup.relatedness.families,
            "positive": int(np.count_nonzero(np.asarray(cohort.design.outcome))) if cohort.design.binary else None,
        },
        "relatedness": asdict(result.setup.relatedness),
        "chosen": {
            "gamma": point.gamma if result.model.predicts else None,
            "lam": point.penalty,
            "lam_of_refits": result.stability.point.penalty,
            "tuned": len(result.tuning.points) > 1,
            "on_edge_of_grid": result.tuning.on_edge,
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
        "outcome_predicted": result.verdict.outcome_predicted,
        "views_agree": result.verdict.views_agree,
        "views": {view: _view(result, view) for view in result.metas},
        "bound_assumes": result.stable.assumptions,
        "convergence": _convergence(result),
        "versions": result.versions,
    }
    return {"headline": headline(result, facts), "conclusions": conclude(result, facts), **facts}


def _known(scores: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 6) for name, value in scores.items() if np.isfinite(value)}


def _view(result: Findings, view: str) -> dict[str, Any]:
    meta, regions, bounds = result.metas[view], result.regions(view), result.bounds
    return {
        "kind": meta.kind,
        "loci": _loci(result, view),
        "borne_out": view in result.verdict.earning(list(result.metas)),
        "features": meta.width,
        "constant": int(meta.width - result.stability.varying(view).sum()),
        "dropped_at_ingest": meta.dropped,
        "left_and_right_known": meta.geometry.get("handedness_known"),
        "mean_selected": result.stability.mean_selected(view),
        "threshold": result.thresholds[view],
        "bound": bounds and asdict(bounds[view]),
        "stable": len(result.stable.positions(view)),
        "stable_regions": None if regions is None else regions.groupby("kind")["selected"].sum().to_dict(),
        "regions_from": {
            each.kind: _without_folders(each.origin) for each in result.region_sets if each.view == view and each.origin
        },
    }


def _without_folders(origin: dict[str, Any]) -> dict[str, Any]:
    return origin | {name: file_name(origin[name]) for name in ("file", "labels") if origin.get(name)}


def _loci(result: Findings, view: str) -> dict[str, Any] | None:
    if not result.association:
        return None
    tests = result.association.views[view]
    plain = {name: getattr(tests, name) for name in ("subjects", "lenders", "covariance", "sites_weighted")}
    shares = {name: getattr(tests, name) for name in ("inflation", "score_share", "family_share", "kinship_share")}
    rounded = {name: value and round(value, 3) for name, value in shares.items()}
    return {"found": result.association.found(view), **plain, **rounded}


def _convergence(result: Findings) -> dict[str, Any]:
    steps = {
        "tuning": result.tuning,
        "refits": result.stability,
        "lasso": result.lasso,
        "path": result.path,
        "nested": result.nested,
        "permutations": result.permutation_test,
    }
    counts = {name: asdict(step.convergence) for name, step in steps.items() if step}  # type: ignore[attr-defined]
    return {
        "converged": not any(each["unconverged"] for each in counts.values()),
        "worst_optimality": float(f"{result.stability.fit_optimality.max():.3g}"),
        "refits_with_a_view_without_theta": result.stability.without_theta,
        **counts,
    }
