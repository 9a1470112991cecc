"""A run's answer in plain words, for the terminal, the notebook and the report alike.

The headline gives the answer, and each conclusion adds one thing to it. Details belong to the report's sections.
"""

from collections.abc import Iterator

import pandas as pd

from coreg_dask.analysis.findings import Findings
from coreg_dask.design.coding import some
from coreg_dask.report.words import (
    REGION_NOUNS,
    Facts,
    adjusted_for,
    coordinates,
    counted,
    draws,
    feature_noun,
    features_of,
    listed,
    percent,
    with_error,
)

_DENSE = "This model keeps every feature, so its frequencies say nothing. Read the size and sign of theta."
_NAMED, _NAMED_LOCI = 5, 3
_FEWEST_REFITS = 10  # for a frequency to say anything


def headline(result: Findings, facts: Facts) -> str:
    """The whole answer in two or three sentences: the loci, the held-out verdict, and what is stable."""
    verdict, loci, held_out = result.verdict, _loci_clause(result), _held_out_clause(result)
    found = result.association and any(map(result.association.found, result.metas))
    if not (found or verdict.outcome_predicted or verdict.views_agree):
        return f"This run found nothing: {f'{loci}, and ' if loci else ''}on held-out subjects, {held_out}."
    sentences = [loci[0].upper() + loci[1:]] if loci else []
    sentences.append(f"On held-out subjects, {held_out}")
    if not loci and (stable := _stable_counts(result, facts, verdict.earning(list(result.metas)))):
        sentences.append(f"Stable under resampling: {stable}")
    return ". ".join(sentences) + "."


def _loci_clause(result: Findings) -> str:
    if not (association := result.association):
        return ""
    counts = {view: association.found(view) for view in result.metas}
    total = sum(counts.values())
    where = f" ({listed(f'{count:,} in {view}' for view, count in counts.items())})" * (total > 0 and len(counts) > 1)
    subject = f"{counted(total, 'locus')}{where} {'is' if total == 1 else 'are'}" if total else "no locus is"
    return f"{subject} associated with {result.settings.outcome} {rate(association.fdr)}"


def rate(fdr: float) -> str:
    return f"at a false discovery rate of {100 * fdr:g}%"


def _held_out_clause(result: Findings) -> str:
    predicted, agree, clauses = result.verdict.outcome_predicted, result.verdict.views_agree, []
    if predicted is not None:
        earning = result.verdict.earning(list(result.metas))
        only = f" (clearly only by {listed(earning)})" if predicted and len(earning) < len(result.metas) else ""
        beyond = " beyond the covariates" * bool(adjusted_for(result))
        clauses.append(f"{result.settings.outcome} is {'' if predicted else 'not clearly '}predicted{beyond}{only}")
    if agree is not None:
        clauses.append(_who_agrees(result) if agree else "the views do not clearly agree")
    return (", and " if bool(predicted) == bool(agree) else ", but ").join(clauses)


def _who_agrees(result: Findings) -> str:
    if (pairs := result.verdict.pairs) is None:
        return "the views agree"
    agreeing = pairs[pairs["agree"]]
    names = (f"{pair.view_1} agrees with {pair.view_2}" for pair in agreeing.itertuples())
    text = "the views agree" if len(agreeing) == len(pairs) else listed(names)
    if "about_outcome" in pairs and not agreeing["about_outcome"].any():
        return f"{text}, though not about {result.settings.outcome}"
    return text


def _stable_counts(result: Findings, facts: Facts, views: list[str]) -> str:
    if not result.model.selects or result.settings.resamples < _FEWEST_REFITS:
        return ""
    features = sum(facts["views"][view]["stable"] for view in views)
    regions = sum(sum((facts["views"][view]["stable_regions"] or {}).values()) for view in views)
    return " and ".join(counted(count, noun) for count, noun in ((features, "feature"), (regions, "region")) if count)


def conclude(result: Findings, facts: Facts) -> list[str]:
    parts = _subjects, _relatedness, _leading_loci, _prediction, _agreement, _selection, cautions
    return [sentence for part in parts for sentence in part(result, facts)]


def _subjects(result: Findings, facts: Facts) -> Iterator[str]:
    subjects, outcome = facts["subjects"], result.cohort.outcome
    text = f"{subjects['used']:,} subjects were used"
    if outcome and outcome.others:
        others = listed(outcome.others) if len(outcome.others) <= _NAMED else "all others"
        text += f": {subjects['positive']:,} with {outcome.name} {outcome.positive}, against {others}"
    if reasons := subjects["dropped_by_reason"]:
        text += ". Not used: " + "; ".join(f"{count:,} who {_in_plural(why, count)}" for why, count in reasons.items())
    tested = {view: each.subjects for view, each in result.association.views.items()} if result.association else {}
    if more := [f"{count:,} for {view}" for view, count in tested.items() if count > subjects["used"]]:
        text += f". Loci were sought in everyone who has the view: {listed(more)}"
    yield f"{text}."


def _in_plural(reason: str, count: int) -> str:
    verb, _, rest = reason.partition(" ")
    return reason if count == 1 else f"{'are' if verb == 'is' else verb.removesuffix('s')} {rest}"


def _relatedness(result: Findings, facts: Facts) -> Iterator[str]:
    found, sentences = result.association.relatedness if result.association else result.setup.relatedness, []
    if found.components:
        sentences.append(f"Ancestry was adjusted for with {counted(found.components, 'component')} of the genotypes.")
    if found.source == "too few SNPs":
        sentences.append(f"There are too few SNPs to tell {'' if found.components else 'ancestry, or '}who is related.")
    elif found.source in ("genotypes", "file"):
        source = "The kinship file lists" if found.source == "file" else "The genotypes show"
        alike = not found.components and result.settings.genotype_pcs is None and found.source == "genotypes"
        relatives = f"{counted(found.pairs, 'pair')} of relatives" if found.pairs else "no relatives"
        sentences.append(f"{source} {relatives}{', and no differences in ancestry' * alike}.")
    if families := result.setup.relatedness.families:
        mixed = result.association and any(each.covariance != "none" for each in result.association.views.values())
        also = ", and the tests allow for their likeness" if mixed else ""
        sentences.append(f"Subjects were resampled in {families:,} families{also}.")
    if sentences:
        yield " ".join(sentences)


def _leading_loci(result: Findings, facts: Facts) -> Iterator[str]:
    for view, table in result.association.loci.items() if result.association else ():
        if len(top := table[table["found"]].head(_NAMED_LOCI)):
            names = listed(locus_name(locus) for _, locus in top.iterrows())
            noun, verb = ("locus", "is") if len(top) == 1 else ("loci", "are")
            yield f"The strongest {noun} in {view} {verb} {names}."


def locus_name(locus: pd.Series) -> str:
    regions = (locus.get(column) for column in ("genes", "atlas_regions", "regions"))
    parts = [names.partition("; ")[0] for names in regions if isinstance(names, str)][:1]
    if locus.get("position", 0) > 0:
        parts.append(f"chromosome {locus['chromosome']} at {locus['position'] / 1e6:.1f} Mb")
    elif {"x", "y", "z"} <= set(locus.index):
        parts.append(coordinates(locus[["x", "y", "z"]]))
    return f"{locus['lead']} ({'; '.join(parts)})" if parts else locus["lead"]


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
    scores, baseline = _scores(facts)[0], "the covariates alone" if adjusted_for(result) else "its mean"
    verdict, doubt = "predicted better", ""
    if not facts["outcome_predicted"]:
        near = scores["rss"] + 2 * scores["rss_se"] < 1
        verdict, doubt = (
            ("not clearly better predicted", "") if near else ("predicted no better", ", as far as these data can show")
        )
    elif scores["rss"] >= 1:
        doubt = " according to the permutation test, but not usefully"
    share = f"{percent(max(1 - scores['rss'], 0))} \N{PLUS-MINUS SIGN} {percent(scores['rss_se'])}"
    what = f"{'the remaining' if adjusted_for(result) else 'its'} {'deviance' if result.model.logistic else 'variance'}"
    area = f", and the AUC is {scores['auc']:.3f}" if "auc" in scores else ""
    area += f" against the covariates' {scores['auc_covariates']:.3f}" if "auc_covariates" in scores else ""
    yield (
        f"The outcome is {verdict} than by {baseline}{doubt}: the model explains {share} of {what}{area} "
        f"({_evidence(facts, 'rss')})."
    )


def _agreement(result: Findings, facts: Facts) -> Iterator[str]:
    if facts["views_agree"] is None:
        return
    pairs, evidence = result.verdict.pairs, _evidence(facts, "correlation")
    mean = f" on average over {result.model.components} components" * (result.model.components > 1)
    if pairs is None:
        overall = with_error(_scores(facts)[0], "correlation")
        yield f"The views' held-out scores correlate {overall} on average ({evidence})."
        return
    shown = (
        (pairs[pairs["agree"]] if facts["views_agree"] else pairs)
        .nlargest(_NAMED_LOCI, "correlation")
        .to_dict("records")
    )
    each = listed(f"{with_error(pair, 'correlation')} between {pair['view_1']} and {pair['view_2']}" for pair in shown)
    text = f"The views' held-out scores correlate {each}{mean} ({evidence})."
    if apart := [pair for pair in shown if pair["agree"] and pair.get("about_outcome") is False]:
        text += (
            f" What {apart[0]['view_1']} and {apart[0]['view_2']} share is mostly something else than "
            f"{result.settings.outcome}, with which their scores correlate only {apart[0]['outcome_1']:.2f} and "
            f"{apart[0]['outcome_2']:.2f}."
        )
    yield text


def _selection(result: Findings, facts: Facts) -> Iterator[str]:
    point, gamma = result.tuning.point, f"gamma {result.tuning.point.gamma:g} and " * result.model.has_gamma
    model = f"The model is {result.stability.title} at {gamma}lam {point.text}"
    if result.stability.point != point:
        model += f", raised to {result.stability.point.text} for the refits so that the bound can be met"
    if not result.model.selects:
        yield f"{model}. {_DENSE}"
    elif result.settings.resamples < _FEWEST_REFITS:
        yield f"{model}. With only {draws(result)}, its frequencies cannot say what is stable. Use more `resamples`."
    elif not (views := result.verdict.earning(list(result.metas))):
        yield f"{model}. It is not borne out on held-out subjects, so what it selects is no evidence, however stable."
    else:
        counts = listed(_reached(result, view) for view in views)
        regions = sum(sum((facts["views"][view]["stable_regions"] or {}).values()) for view in views)
        also = f", and {counted(regions, 'region')} {'is' if regions == 1 else 'are'} stable" * bool(regions)
        yield f"{model}. Over {draws(result)}, {counts}{also}. {result.stable.guarantee}"


def _reached(result: Findings, view: str) -> str:
    count, width = len(result.stable.positions(view)), result.metas[view].width
    return f"{count:,} of {width:,} {features_of(result, view)} reached frequency {result.thresholds[view]:g}"


def describe_view(result: Findings, view: str) -> str:
    """What the joint model selects in a view, for that view's section."""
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
    if view not in result.verdict.earning(list(result.metas)):
        failing = "predict the outcome" if result.tuning.predicts else "agree with another"
        text += f" This view does not clearly {failing} on held-out subjects, so these frequencies are no evidence."
    return text


def cautions(result: Findings, facts: Facts) -> Iterator[str]:
    yield from result.warnings
    folds = result.tuning.held_out.folds
    if False in (facts["outcome_predicted"], facts["views_agree"]) and folds < 5 and not facts["permutation_test"]:
        yield f"With only {folds} folds, the errors are so rough that a real effect can be missed. Use more `folds`."
    if facts["outcome_predicted"] is False and result.tuning.point.gamma == 1:
        yield "At gamma 1 the model only makes the views agree, and does not try to predict."
