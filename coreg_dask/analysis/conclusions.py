"""A run's answer in plain words, for the terminal, the notebook and the report alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from coreg_dask.design.coding import some

if TYPE_CHECKING:
    from coreg_dask.analysis.result import Result

Facts = dict[str, Any]
REGION_NOUNS = {"ld_block": "LD block", "atlas": "atlas region", "gene": "gene", "table": "region"}
FEATURE_NOUNS = {"image": "voxel", "surface": "surface point", "genotypes": "SNP", "table": "feature"}


def conclude(result: Result, facts: Facts) -> list[str]:
    parts = _subjects, _model, _prediction, _agreement, _selection, _guarantee, _cautions
    return [sentence for part in parts for sentence in part(result, facts)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _subjects(result: Result, facts: Facts) -> Iterator[str]:
    subjects, outcome = facts["subjects"], result.cohort.outcome
    text = f"{subjects['used']:,} subjects were used" + (
        f", in {subjects['groups']:,} groups" if subjects["groups"] else ""
    )
    if outcome and outcome.others:
        text += f": {subjects['positive']:,} with {outcome.name} {outcome.positive}, against {some(outcome.others, 4)}"
    if subjects["dropped"]:
        reasons = [
            f"{len(who):,} {reason.replace('lacks', 'without', 1)}"
            for reason, who in subjects["dropped_by_reason"].items()
        ]
        text += f". Dropped: {'; '.join(reasons)}"
    yield f"{text}."


def _model(result: Result, facts: Facts) -> Iterator[str]:
    recipe, point = result.settings.recipe, result.stability.point
    name = (
        f"{recipe.title} at " + ("" if recipe.canonical else f"gamma {point.gamma:g} and ")
        if point.gamma
        else "the lasso (gamma 0) at "
    )
    if recipe.model == "lasso" or len(result.metas) == 1:
        name = "the lasso at "
    how = (
        f"chosen from {len(result.tuning.table)} points by cross-validation" if facts["chosen"]["tuned"] else "as given"
    )
    yield f"The model is {name}lam {point.text}, {how}."


def _scores(facts: Facts) -> tuple[dict[str, float], str]:
    if facts["nested_scores"]:
        return facts["nested_scores"], "nested cross-validation"
    return facts["tuning_scores"], "a tuning score, so optimistic" if facts["chosen"]["tuned"] else "cross-validation"


def _evidence(facts: Facts, score: str) -> str:
    test = facts["permutation_test"]
    tested = test and test["statistic"] == score
    return _scores(facts)[1] + (
        f"; p = {test['p_value']:.3g} from {test['permutations']:,} permutations" if tested else ""
    )


def _prediction(result: Result, facts: Facts) -> Iterator[str]:
    if facts["outcome_predicted"] is None:
        return
    settings, scores = result.settings, _scores(facts)[0]
    baseline = "the covariates alone" + (
        "" if settings.covariates or settings.genotype_pcs else " (here, just the mean)"
    )
    verdict = "better" if facts["outcome_predicted"] else "no better"
    doubt = "" if facts["outcome_predicted"] else ", as far as these data can show"
    area = f", and the AUC is {scores['auc']:.3f}" if "auc" in scores else ""
    area += f" against {scores['auc_covariates']:.3f}" if "auc_covariates" in scores else ""
    yield (
        f"The outcome {settings.outcome} is predicted {verdict} than by {baseline}{doubt}: the held-out "
        f"{'deviance' if settings.recipe.logistic else 'squared error'} is {scores['rss']:.2f} \N{PLUS-MINUS SIGN} "
        f"{scores['rss_se']:.2f} times as large{area} ({_evidence(facts, 'rss')})."
    )


def _agreement(result: Result, facts: Facts) -> Iterator[str]:
    if facts["views_agree"] is not None:
        scores = _scores(facts)[0]
        yield (
            f"The views {'agree' if facts['views_agree'] else 'do not clearly agree'} on held-out subjects: their "
            f"scores correlate {scores['correlation']:.2f} \N{PLUS-MINUS SIGN} {scores['correlation_se']:.2f} "
            f"({_evidence(facts, 'correlation')})."
        )


def _selection(result: Result, facts: Facts) -> Iterator[str]:
    if result.settings.recipe.model == "rcca":
        yield "Ridge CCA keeps every feature, so its frequencies say nothing. Read the size and sign of theta."
        return
    if not any(each["stable"] or any((each["stable_regions"] or {}).values()) for each in facts["views"].values()):
        yield "Nothing is stable: no feature and no region reached the threshold."
    for view, names in result.selected.items():
        each, regions = facts["views"][view], result.regions(view)
        noun = FEATURE_NOUNS[each["kind"]]
        if not each["mean_selected"]:
            yield f"In {view}, this lam selects nothing in any resample."
            continue
        found = f"{len(names):,} of {counted(each['features'], noun)} reached frequency {each['threshold']:g}"
        top = result.stability.frequency[view]
        text = f"In {view}, {found}" + (
            f": {some(names, 5)}." if names else f"; the highest is {top.max():.2f}, for {top.idxmax()}."
        )
        for kind, table in [] if regions is None else regions[regions["selected"]].groupby("kind", sort=False):
            verb = "is" if len(table) == 1 else "are"
            text += f" {counted(len(table), REGION_NOUNS[kind])} {verb} stable: {some(table['region'].tolist(), 5)}."
        yield text


def _guarantee(result: Result, facts: Facts) -> Iterator[str]:
    settings = result.settings
    if bounds := result.bounds:
        each = ", ".join(f"{bound.expected_false:.2g} in {view}" for view, bound in bounds.items())
        yield (
            f"Over {settings.resamples // 2:,} pairs of half-samples, the expected number of false selections is at "
            f"most {each}, if selection is unimodal. False means seldom selected, not free of cause."
        )
    elif settings.recipe.model != "rcca":
        draws, remedy = ("half-samples", "") if settings.scheme == "pairs" else ("bootstrap refits", "--scheme pairs ")
        yield (
            f"These frequencies, over {settings.resamples:,} {draws}, carry no error guarantee. "
            f"For one, use {remedy}--max-false 1."
        )


def _cautions(result: Result, facts: Facts) -> Iterator[str]:
    convergence = facts["convergence"]
    stages = {name: each["unconverged"] for name, each in convergence.items() if isinstance(each, dict)}
    if not convergence["converged"]:
        where = ", ".join(f"{count:,} in {name}" for name, count in stages.items() if count)
        yield f"Some fits did not converge ({where}), and are counted as they stood. Raise --max-iter."
    if empty := convergence["refits_with_a_view_without_theta"]:
        fits = convergence["refits"]["fits"]
        yield f"In {empty:,} of {fits:,} fits, a view ended with theta at zero, and so agreed with no other."
    if facts["outcome_predicted"] is False and any(each["stable"] for each in facts["views"].values()):
        yield "Features can be stable without predicting anything. Do not report these as related to the outcome."
    if facts["chosen"]["on_edge_of_grid"]:
        yield "The best lam is the lowest that was tried. Lower values, given with --lam, may predict better."
    if result.settings.recipe.canonical and result.settings.outcome:
        yield "CCA does not use the outcome, beyond leaving out those who lack it and stratifying by it."
    if result.settings.groups:
        yield "Groups stay together, which stops leakage between relatives. It does not adjust for kinship."
    for view, each in facts["views"].items():
        if each["left_and_right_known"] is False:
            yield f"Left and right are unknown in {view}: its files, like all Analyze files, do not record them."
