"""A methods paragraph made from the run's settings, with the works that it cites."""

from collections.abc import Iterator

from coreg_dask.analysis.findings import Findings
from coreg_dask.report.words import REGION_NOUNS, adjusted_for, draws, features_of, file_name, listed
from coreg_dask.resampling.rules import FalseSelectionBound, FixedThreshold
from coreg_dask.steps.ld_blocks import LINKED

_SHAH = FalseSelectionBound.references[0]
_WINKLER = (
    "Winkler AM, Renaud O, Smith SM, Nichols TE (2020). Permutation inference for canonical correlation analysis. "
    "NeuroImage 220, 117065. doi:10.1016/j.neuroimage.2020.117065"
)
_WORKS = {"Shah and Samworth 2013": _SHAH, "Winkler et al. 2020": _WINKLER}


def methods(result: Findings) -> tuple[str, list[str]]:
    """The paragraph, and its references."""
    sentences = (
        *_data(result),
        *_association(result),
        result.model.method,
        *_tuning(result),
        *_selection(result),
        *_tests(result),
    )
    text = " ".join(sentences)
    text += f" The analysis used coreg-dask {result.versions['coreg-dask']}, with seed {result.settings.seed}."
    cited = (work for name, work in _WORKS.items() if name in text)
    return text, sorted({*result.model.references, *result.stable.references, *cited})


def _data(result: Findings) -> Iterator[str]:
    settings, outcome = result.settings, result.cohort.outcome
    views = [f"{meta.width:,} {features_of(result, view)}" for view, meta in result.metas.items()]
    yield f"We analysed {listed(views)} in {len(result.cohort.keep):,} subjects."
    if conditions := result.study.get("selection", {}).get("where"):
        yield f"Subjects were selected by {listed(conditions)}."
    for view, meta in result.metas.items():
        if meta.filters:
            yield f"We kept the {features_of(result, view)} that were {listed(meta.filters)}."
    if outcome and result.model.predicts:
        classes = f" ({outcome.positive} against {listed(outcome.others)})" if outcome.others else ""
        yield f"The outcome was {outcome.name}{classes}."
    removed = adjusted_for(result)
    yield (
        "Within each fit, on its training subjects alone, "
        + (f"we adjusted for {listed(removed)}, and " if removed else "")
        + "the features were standardised."
    )
    if (related := result.setup.relatedness).components:
        snps = f"{related.snps:,} LD-pruned" if related.snps else "the"
        yield f"The components were the leading principal components of {snps} SNPs."
    if related.families:
        kinds = [f"the same {settings.groups}"] * bool(settings.groups) + ["close kinship"] * bool(related.pairs)
        yield f"Subjects with {' or '.join(kinds) or 'the same family ID'} stayed together in every fold and resample."


def _association(result: Findings) -> Iterator[str]:
    if not (association := result.association):
        return
    views = association.views
    yield "Each feature was tested by linear regression, in all subjects who had its view."
    if mixed := [view for view, each in views.items() if each.covariance != "none"]:
        out = any(each.covariance == "leave chromosome out" for each in views.values())
        yield (
            f"For {listed(mixed)}, a mixed model fitted by restricted maximum likelihood allowed for relatives"
            f"{', with the tested chromosome left out of the kinship' * out}."
        )
    if any(each.sites_weighted for each in views.values()):
        yield "Subjects were weighted by the inverse of their site's residual variance."
    for view, each in views.items():
        if each.lenders:
            yield (
                f"The target for {view} was the outcome or its mix with a cross-validated prediction from "
                f"{listed(each.lenders)}, and that choice was repeated in every permutation."
            )
    yield (
        "Correlated features were grouped into loci under the one with the highest statistic. The false discovery "
        f"rate of loci was estimated from {association.null_draws:,} permutations of the whitened residuals within "
        f"sites, and held at {100 * association.fdr:g}% in each view."
    )


def _tuning(result: Findings) -> Iterator[str]:
    tuning, point = result.tuning, result.tuning.point
    folds = f"{tuning.held_out.folds}-fold cross-validation"
    chosen = f"gamma = {point.gamma:g} and " * result.model.has_gamma + f"lambda = {point.text}"
    if result.verdict.views is not None and len(result.metas) > 1:
        yield "The views' predictions were combined with non-negative weights, fitted on held-out subjects."
    if len(tuning.points) == 1:
        yield f"We set {chosen}, and scored the model by {folds}."
        return
    error = "deviance" if result.model.logistic else "squared error"
    rule = "the highest held-out correlation between the views"
    if tuning.predicts and len(result.metas) > 1:
        rule += f" among those within one standard error of the lowest held-out {error}, if it was clearly above 0"
    elif tuning.predicts:
        rule = f"the lowest held-out {error}"
    yield f"Of {len(tuning.points)} settings compared by {folds}, we took the one with {rule}: {chosen}."
    if result.stability.point != point:
        yield f"For the refits, lambda was raised to {result.stability.point.text}, so that the bound could be met."


def _selection(result: Findings) -> Iterator[str]:
    source = " (Shah and Samworth 2013)" * (result.settings.scheme == "pairs")
    yield f"The model was refitted on {draws(result)}{source}."
    if not result.model.selects:
        return
    thresholds = {view: f"{least:g}" for view, least in result.thresholds.items()}
    each = listed([f"{least} in {view}" for view, least in thresholds.items()])
    text = "A feature was called stable if its selection frequency reached "
    text += each if len(set(thresholds.values())) > 1 else max(thresholds.values())
    if result.stable.rule == FixedThreshold.__name__:
        yield f"{text}; this threshold does not control an error rate."
    else:
        yield f"{text}. {result.stable.guarantee}"
    if result.region_sets:
        yield (
            "A region's frequency was the share of refits that selected any of its members, and was judged against "
            "the share expected by chance for its size."
        )
    for regions in result.region_sets:
        if file := regions.origin.get("file"):
            widened = f", widened by {window:g} kb on each side" if (window := regions.origin.get("window")) else ""
            yield f"The {REGION_NOUNS[regions.kind]}s for {regions.view} came from {file_name(file)}{widened}."
    if any(regions.kind == "ld_block" for regions in result.region_sets):
        yield f"LD blocks were runs of neighbouring SNPs linked by a squared correlation of at least {LINKED:g}."


def _tests(result: Findings) -> Iterator[str]:
    if result.nested:
        yield "Performance was estimated by nested cross-validation, with all tuning inside each outer fold."
    if test := result.permutation_test:
        how = {
            "rss": "of the outcome's residuals (the Freedman-Lane scheme)",
            "correlation": "of the views against each other, given the covariates (Winkler et al. 2020)",
        }[test.statistic]
        how += ", all fitted with the squared loss" * result.model.logistic
        yield f"The best held-out score was compared with those of {len(test.null):,} permutations {how}."
