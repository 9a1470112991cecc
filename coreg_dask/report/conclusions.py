"""A run's answer in plain words, for the terminal, the notebook and the report alike."""

from collections.abc import Iterable, Iterator, Mapping
from math import comb
from typing import Any

from coreg_dask.analysis.findings import Findings
from coreg_dask.design.coding import some
from coreg_dask.store.meta import ViewMeta

Facts = dict[str, Any]
REGION_NOUNS = {"ld_block": "LD block", "atlas": "atlas region", "gene": "gene", "table": "region"}
_FEATURE_NOUNS = {"image": "voxel", "surface": "surface point", "genotypes": "SNP", "table": "feature"}
_DENSE = "This model keeps every feature, so its frequencies say nothing. Read the size and sign of theta."
_NAMED = 5
STAGES = {
    "tuning": "cross-validation",
    "refits": "the refits",
    "lasso": "the lasso's refits",
    "path": "the stability path",
    "nested": "the outer folds",
    "permutations": "the permutations",
}


def headline(result: Findings, facts: Facts) -> str:
    """The whole answer in one sentence."""
    predicted, agree = facts["outcome_predicted"], facts["views_agree"]
    beyond = " beyond the covariates" * bool(result.settings.covariates or result.settings.genotype_pcs)
    clauses = []
    if predicted is not None:
        clauses.append(f"{result.settings.outcome} is {'' if predicted else 'not clearly '}predicted{beyond}")
    if agree is not None:
        clauses.append(f"the views {'' if agree else 'do not clearly '}agree")
    held_out = f"n held-out subjects, {(', and ' if bool(predicted) == bool(agree) else ', but ').join(clauses)}."
    features, regions = _stable(facts)
    counts = [counted(count, noun) for count, noun in ((features, "feature"), (regions, "region")) if count]
    stable = f"{' and '.join(counts) or 'No feature'} {'are' if features + regions > 1 else 'is'} stable"
    if predicted or agree:
        return f"O{held_out}" + f" {stable} under resampling." * (result.model.selects)
    if counts and result.model.selects:
        return f"This run found nothing to rely on: o{held_out} {stable}, which alone is no evidence."
    return f"This run found nothing: o{held_out}"


def _stable(facts: Facts) -> tuple[int, int]:
    """The counts of stable features and regions."""
    views = facts["views"].values()
    return sum(each["stable"] for each in views), sum(sum((each["stable_regions"] or {}).values()) for each in views)


def conclude(result: Findings, facts: Facts) -> list[str]:
    parts = _subjects, _model, _prediction, _agreement, _selection, _guarantee, cautions
    return [sentence for part in parts for sentence in part(result, facts)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def with_error(scores: Mapping[str, float], name: str, decimals: int = 2) -> str:
    error = scores[f"{name}_se"]
    decimals += 0 < error < 10**-decimals / 2
    return f"{scores[name]:.{decimals}f} \N{PLUS-MINUS SIGN} {error:.{decimals}f}"


def feature_noun(meta: ViewMeta) -> str:
    return "parcel" if meta.geometry.get("suffix") == ".pscalar.nii" else _FEATURE_NOUNS[meta.kind]


def features_of(result: Findings, view: str) -> str:
    """Such as "features of mrna"; but a view named snps has just "SNPs"."""
    plural = f"{feature_noun(result.metas[view])}s"
    return plural if plural.lower() == view.lower() else f"{plural} of {view}"


def coordinates(place: Iterable[float]) -> str:
    return f"{', '.join(f'{round(value, 1) + 0.0:g}' for value in place)} mm"


def _subjects(result: Findings, facts: Facts) -> Iterator[str]:
    subjects, outcome = facts["subjects"], result.cohort.outcome
    text = f"{subjects['used']:,} subjects were used" + (
        f", in {subjects['groups']:,} groups" if subjects["groups"] else ""
    )
    if outcome and outcome.others:
        others = listed(outcome.others) if len(outcome.others) <= _NAMED else "all others"
        text += f": {subjects['positive']:,} with {outcome.name} {outcome.positive}, against {others}"
    if subjects["dropped"]:
        reasons = [
            f"{len(who):,} {reason.replace('lacks', 'without', 1)}"
            for reason, who in subjects["dropped_by_reason"].items()
        ]
        text += f". Dropped: {'; '.join(reasons)}"
    if left_out := subjects["left_out_of_study"]:
        text += f". Left out of the study at ingest: {left_out:,}"
    yield f"{text}."


def _model(result: Findings, facts: Facts) -> Iterator[str]:
    point, gamma = result.stability.point, f"gamma {result.stability.gamma:g} and " * result.model.has_gamma
    how = (
        f"chosen from {len(result.tuning.points)} points by cross-validation"
        if facts["chosen"]["tuned"]
        else "as given"
    )
    yield f"The model is {result.stability.title} at {gamma}lam {point.text}, {how}."


def _scores(facts: Facts) -> tuple[dict[str, float], str]:
    if facts["nested_scores"]:
        return facts["nested_scores"], "nested cross-validation"
    return facts["tuning_scores"], "a tuning score, so optimistic" if facts["chosen"]["tuned"] else "cross-validation"


def _evidence(facts: Facts, score: str) -> str:
    test = facts["permutation_test"]
    tested = test and test["statistic"] == score
    if not tested:
        return _scores(facts)[1]
    floor = ", the lowest that they can give" * (round(test["p_value"] * (1 + test["permutations"])) == 1)
    return f"{_scores(facts)[1]}; p = {test['p_value']:.3g} from {counted(test['permutations'], 'permutation')}{floor}"


def _prediction(result: Findings, facts: Facts) -> Iterator[str]:
    if facts["outcome_predicted"] is None:
        return
    settings, scores = result.settings, _scores(facts)[0]
    baseline = "the covariates alone" if settings.covariates or settings.genotype_pcs else "its mean"
    verdict, doubt = "better", ""
    if not facts["outcome_predicted"]:
        near = scores["rss"] + 2 * scores["rss_se"] < 1
        verdict, doubt = ("not clearly better", "") if near else ("no better", ", as far as these data can show")
    elif scores["rss"] >= 1:
        doubt = " according to the permutation test, but not usefully"
    area = f", and the AUC is {scores['auc']:.3f}" if "auc" in scores else ""
    area += f" against their {scores['auc_covariates']:.3f}" if "auc_covariates" in scores else ""
    yield (
        f"The outcome, {settings.outcome}, is predicted {verdict} than by {baseline}{doubt}: the held-out "
        f"{'deviance' if result.model.logistic else 'squared error'} is {with_error(scores, 'rss')} "
        f"times as large{area} ({_evidence(facts, 'rss')})."
    )


def _agreement(result: Findings, facts: Facts) -> Iterator[str]:
    if facts["views_agree"] is not None:
        scores, pairs = _scores(facts)[0], comb(len(result.metas), 2)
        counts = {"pairs of views": pairs, "components": result.model.components}
        over = [f"{count} {noun}" for noun, count in counts.items() if count > 1]
        mean = f" on average over {listed(over)}" if over else ""
        yield (
            f"The views {'agree' if facts['views_agree'] else 'do not clearly agree'} on held-out subjects: their "
            f"scores correlate {with_error(scores, 'correlation')}{mean} "
            f"({_evidence(facts, 'correlation')})."
        )


def _selection(result: Findings, facts: Facts) -> Iterator[str]:
    if not result.model.selects:
        yield _DENSE
        return
    if not any(_stable(facts)):
        yield "Nothing is stable: no feature and no region reached the threshold."
    for view in result.metas:
        yield describe_view(result, view)


def describe_view(result: Findings, view: str) -> str:
    if not result.model.selects:
        return _DENSE
    if not result.stability.mean_selected(view):
        return f"In {view}, this lam selects nothing in any resample."
    meta, threshold, regions = result.metas[view], result.thresholds[view], result.regions(view)
    ranked, stable = result.stability.ranked(view), int(result.is_stable(view).sum())
    top = meta.features.iloc[ranked[:_NAMED]]
    names = top.index.tolist()
    if meta.kind == "image" and meta.geometry:
        names = [f"{name} ({coordinates(at)})" for name, at in zip(names, top[list("xyz")].to_numpy(), strict=True)]
    text = f"In {view}, {stable:,} of {counted(meta.width, feature_noun(meta))} reached frequency {threshold:g}"
    if stable:
        text += f": {some(names[:stable] + [''] * (stable - _NAMED), _NAMED)}."
    else:
        text += f"; the highest is {result.stability.shares(view).max():.2f}, for {names[0]}."
    for kind, table in [] if regions is None else regions[regions["selected"]].groupby("kind", sort=False):
        verb = "is" if len(table) == 1 else "are"
        text += f" {counted(len(table), REGION_NOUNS[kind])} {verb} stable: {some(table['region'].tolist(), _NAMED)}."
    return text


def _guarantee(result: Findings, facts: Facts) -> Iterator[str]:
    if result.model.selects:
        yield f"The frequencies are over {draws(result)}. {result.stable.guarantee}"


def draws(result: Findings) -> str:
    if result.settings.scheme == "pairs":
        return f"{result.settings.resamples // 2:,} complementary pairs of half-samples"
    return counted(result.settings.resamples, "bootstrap sample")


def cautions(result: Findings, facts: Facts) -> Iterator[str]:
    yield from result.warnings
    if any(_stable(facts)) and result.model.selects:
        if facts["outcome_predicted"] is False:
            yield "Features can be stable without predicting anything. Do not report these as related to the outcome."
        elif facts["outcome_predicted"] is None and facts["views_agree"] is False:
            yield "Features can be stable without relating the views. Do not report these as shared between them."
        elif facts["views_agree"] is False:
            yield (
                "The prediction may rest on only some of the views, and the others' features can be stable all the "
                "same. Before you report a view's, run it alone with the option `views`."
            )
    folds = result.tuning.held_out.folds
    if False in (facts["outcome_predicted"], facts["views_agree"]) and folds < 5 and not facts["permutation_test"]:
        yield f"With only {folds} folds, the errors are so rough that a real effect can be missed. Use more `folds`."
    if facts["outcome_predicted"] is False and result.stability.point.gamma == 1:
        yield "At gamma 1 the model only makes the views agree, and does not try to predict."
    if not result.model.predicts and result.settings.outcome:
        yield "CCA does not use the outcome, beyond leaving out those who lack it and stratifying by it."
    if result.settings.groups:
        yield "Groups stay together, which stops leakage between relatives. It does not adjust for kinship."
