"""A methods paragraph made from the run's settings, with the works that it cites."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from coreg_dask.analysis.conclusions import REGION_NOUNS, counted, features_of, listed
from coreg_dask.analysis.result import Result
from coreg_dask.resampling.loci import LINKED

_WORKS = {
    "Boutte and Liu 2010": "Boutte D, Liu J (2010). Sparse canonical correlation analysis applied to fMRI and genetic "
    "data fusion. IEEE International Conference on Bioinformatics and Biomedicine, 422-426. "
    "doi:10.1109/BIBM.2010.5706603",
    "Gross and Tibshirani 2015": "Gross SM, Tibshirani R (2015). Collaborative regression. "
    "Biostatistics 16(2), 326-338.",
    "Hotelling 1936": "Hotelling H (1936). Relations between two sets of variates. Biometrika 28, 321-377.",
    "Parkhomenko et al. 2009": "Parkhomenko E, Tritchler D, Beyene J (2009). Sparse canonical correlation analysis "
    "with application to genomic data integration. Statistical Applications in Genetics and Molecular Biology 8(1).",
    "Shah and Samworth 2013": "Shah and Samworth (2013). doi:10.1111/j.1467-9868.2011.01034.x",
    "Tibshirani 1996": "Tibshirani R (1996). Regression shrinkage and selection via the lasso. Journal of the Royal "
    "Statistical Society B 58, 267-288.",
    "Wilms and Croux 2015": "Wilms I, Croux C (2015). Sparse canonical correlation analysis from a predictive point of "
    "view. Biometrical Journal 57(5), 834-851.",
    "Winkler et al. 2020": "Winkler AM, Renaud O, Smith SM, Nichols TE (2020). Permutation inference for canonical "
    "correlation analysis. NeuroImage 220, 117065. doi:10.1016/j.neuroimage.2020.117065",
    "Zille et al. 2018": "Zille P, Calhoun VD, Wang YP (2018). Enforcing co-expression within a brain-imaging genomics "
    "regression framework. IEEE Transactions on Medical Imaging 37(12), 2561-2571. doi:10.1109/TMI.2017.2721301",
}


def methods(result: Result) -> tuple[str, list[str]]:
    """The paragraph, and its references."""
    text = " ".join(sentence for part in (_data, _model, _tuning, _selection, _tests) for sentence in part(result))
    text += f" The analysis used coreg-dask {result.versions['coreg-dask']}, with seed {result.settings.seed}."
    return text, [work for name, work in _WORKS.items() if name in text]


def _data(result: Result) -> Iterator[str]:
    settings, outcome = result.settings, result.cohort.outcome
    views = [f"{meta.width:,} {features_of(result, view)}" for view, meta in result.metas.items()]
    yield f"We analysed {listed(views)} in {len(result.cohort.keep):,} subjects."
    if outcome and not settings.recipe.canonical:
        classes = f" ({outcome.positive} against {listed(outcome.others)})" if outcome.others else ""
        yield f"The outcome was {outcome.name}{classes}."
    removed = settings.covariates + [counted(settings.genotype_pcs, "genotype principal component")] * bool(
        settings.genotype_pcs
    )
    yield (
        "Any missing value of a feature took that feature's mean. Within each fit, on its training subjects alone, "
        + (f"we adjusted for {listed(removed)}, and " if removed else "")
        + "the features were standardised."
    )
    if settings.groups:
        yield f"Subjects with the same {settings.groups} stayed together in every fold and resample."


def _model(result: Result) -> Iterator[str]:
    recipe = result.settings.recipe
    if recipe.canonical:
        name = {
            "scca": "sparse canonical correlation analysis (Parkhomenko et al. 2009; Boutte and Liu 2010)",
            "rcca": "canonical correlation analysis (Hotelling 1936) with a ridge penalty",
        }[recipe.model]
        yield f"We fitted {counted(recipe.components, 'component')} of {name}."
        return
    loss = f"with a {'logistic' if recipe.logistic else 'squared'} loss"
    if not any(result.settings.gamma):
        yield f"We fitted the lasso (Tibshirani 1996){' to each view' * (len(result.metas) > 1)}, {loss}."
    elif recipe.model == "coreg" and min(result.settings.gamma) < 1:
        yield "We fitted collaborative regression (CoReg; Gross and Tibshirani 2015; Zille et al. 2018)."
    else:
        start = "ridge CCA" if recipe.init == "ridge" or not result.cohort.outcome else "the outcome"
        yield (
            f"We fitted multi-task collaborative regression (MT-CoReg; Zille et al. 2018) {loss}, normalising the "
            f"views' scores at each turn (Wilms and Croux 2015) and starting them from {start}."
        )


def _tuning(result: Result) -> Iterator[str]:
    tuned, point, settings = result.tuning.tuned, result.stability.point, result.settings
    folds = f"{tuned.home.max() + 1}-fold cross-validation"
    gammas = any(settings.gamma) and not settings.recipe.canonical
    chosen = f"gamma = {point.gamma:g} and " * gammas + f"lambda = {point.text}"
    chosen += ", at which the model is the lasso (Tibshirani 1996)" * (gammas and not point.gamma)
    if settings.point:
        yield f"We set {chosen}, and scored the model by {folds}."
        return
    error = "deviance" if settings.recipe.logistic else "squared error"
    rule = "the highest held-out correlation between the views"
    if tuned.predicts and len(result.metas) > 1:
        rule += f" among those within one standard error of the lowest held-out {error}"
    elif tuned.predicts:
        rule = f"the lowest held-out {error}"
    yield f"Of {len(tuned.points)} settings compared by {folds}, we took the one with {rule}: {chosen}."


def _selection(result: Result) -> Iterator[str]:
    settings = result.settings
    draws = f"{settings.resamples:,} bootstrap samples"
    if settings.scheme == "pairs":
        draws = f"{settings.resamples // 2:,} complementary pairs of half-samples (Shah and Samworth 2013)"
    yield f"The model was refitted on {draws}."
    if settings.recipe.model == "rcca":
        return
    if result.bounds:
        thresholds = listed([f"{least:g} in {view}" for view, least in result.thresholds.items()])
        yield (
            f"A feature was called stable if its selection frequency reached {thresholds}, which under unimodality "
            f"keeps the expected number of falsely selected features in each view to at most {settings.max_false:g}."
        )
    else:
        yield (
            f"A feature was called stable if its selection frequency reached {max(result.thresholds.values()):g}; "
            "this threshold does not control an error rate."
        )
    if result.region_sets:
        yield (
            "A region's frequency was the share of refits that selected any of its members, and was judged against "
            "the share expected by chance for its size."
        )
    for regions in result.region_sets:
        if file := regions.origin.get("file"):
            widened = f", widened by {window:g} kb on each side" if (window := regions.origin.get("window")) else ""
            name = PureWindowsPath(file).name  # which splits at either kind of slash
            yield f"The {REGION_NOUNS[regions.kind]}s for {regions.view} came from {name}{widened}."
    if any(regions.kind == "ld_block" for regions in result.region_sets):
        yield f"LD blocks were runs of neighbouring SNPs linked by a squared correlation of at least {LINKED:g}."


def _tests(result: Result) -> Iterator[str]:
    if result.nested:
        yield "Performance was estimated by nested cross-validation, with all tuning inside each outer fold."
    if test := result.permutation_test:
        how = {
            "rss": "of the outcome's residuals (the Freedman-Lane scheme)",
            "correlation": "of the views against each other, given the covariates (Winkler et al. 2020)",
        }[test.statistic]
        how += ", all fitted with the squared loss" * result.settings.recipe.logistic
        yield f"The best held-out score was compared with those of {len(test.null):,} permutations {how}."
