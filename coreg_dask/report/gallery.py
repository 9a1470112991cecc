"""Which figures a run gets, and what their captions say."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

from matplotlib.figure import Figure

from coreg_dask.analysis.findings import Findings
from coreg_dask.report.figures.brain import plot_brain
from coreg_dask.report.figures.canvas import as_svg
from coreg_dask.report.figures.correlations import plot_correlations
from coreg_dask.report.figures.features import plot_features, plot_path
from coreg_dask.report.figures.loci import draw_links, plot_manhattan, plot_qq, plot_z_map
from coreg_dask.report.figures.scores import plot_permutations, plot_tuning
from coreg_dask.report.figures.subjects import draw_held_out
from coreg_dask.report.figures.tracks import plot_genome, plot_surface
from coreg_dask.report.words import feature_noun, features_of

_MOST_PAIRS, _MOST_COMPONENTS = 6, 3


@dataclass(frozen=True)
class PageFigure:
    file: str
    svg: bytes
    title: str
    caption: str
    wide: bool
    """On a narrow screen it scrolls, since it would be unreadable if it shrank."""

    @classmethod
    def of(cls, name: str, figure: Figure, title: str, *sentences: object) -> PageFigure:
        """Sentences that are false are left out."""
        caption = " ".join(str(each) for each in sentences if each)
        return cls(f"figures/{name}.svg", as_svg(figure), title, caption, figure.get_figwidth() > 6)


def loci_figures(result: Findings, view: str) -> Iterator[PageFigure]:
    meta, features = result.metas[view], features_of(result, view)
    if meta.kind == "image" and meta.geometry:
        yield PageFigure.of(
            f"z_{view}",
            plot_z_map(result, view),
            f"The z of the {features}.",
            "Axial slices through the highest loci. Red voxels rise with the outcome, and blue ones fall.",
            "The loci that were found are outlined.",
        )
    else:
        yield PageFigure.of(
            f"manhattan_{view}",
            plot_manhattan(result, view),
            f"The evidence for each of the {features}.",
            "The highest loci that were found are named by their peaks.",
        )
    yield PageFigure.of(
        f"qq_{view}",
        plot_qq(result, view),
        f"The p-values of the {features}.",
        "With nothing to find they would follow the line. An inflation factor well above 1 means widespread effects",
        "or confounding. The band is for independent features, and correlated ones leave it more often.",
    )


def link_figures(result: Findings) -> Iterator[PageFigure]:
    if result.links and result.association:
        for (first, second), links in islice(
            result.links.table(result.association).groupby(["view_1", "view_2"]), _MOST_PAIRS
        ):
            if len(links) > 1:
                title = f"The loci of {first} against those of {second}."
                yield PageFigure.of(
                    f"links_{first}.{second}",
                    draw_links(links),
                    title,
                    "Each cell is the correlation of two peaks, with any covariates removed.",
                )


def score_figures(result: Findings) -> Iterator[PageFigure]:
    yield PageFigure.of(
        "subjects",
        draw_held_out(result),
        "Subjects, as seen by fits that they had no part in.",
        result.tuning.predicts
        and (
            "The ROC curve pools the folds."
            if result.cohort.design.binary
            else "Each dot is a subject, and a perfect prediction lies on the line."
        ),
        len(result.metas) > 1 and "Where two views agree, their scores rise together.",
    )
    if len(result.tuning.points) > 1:
        yield PageFigure.of(
            "tuning",
            plot_tuning(result),
            "Held-out scores over the grid.",
            f"Bars are one standard error over {result.tuning.held_out.folds} folds.",
            result.tuning.predicts and "The error is relative to a model without the views: at 1, they add nothing.",
            "The chosen point's scores are optimistic, since it was chosen for them.",
        )
    if test := result.permutation_test:
        yield PageFigure.of(
            "permutations",
            plot_permutations(result),
            "The permutation test.",
            "Each permutation repeats the whole search,",
            "with the outcome shuffled. Lower is better."
            if test.statistic == "rss"
            else "with the views' subjects mismatched. Higher is better.",
            result.model.components > 1 and "The correlation is the mean over components.",
        )


def view_figures(result: Findings, view: str) -> Iterator[PageFigure]:
    if result.stability.mean_selected(view):
        maps = [] if not result.model.selects else list(_maps(result, view))
        yield from maps
        for component in range(
            min(result.model.components, _MOST_COMPONENTS) if not result.model.predicts or not maps else 0
        ):
            yield PageFigure.of(
                f"features_{view}" + (f".{component + 1}" if component else ""),
                plot_features(result, view, component=component),
                f"The leading {features_of(result, view)}"
                + (f" in component {component + 1}." if result.model.components > 1 else "."),
                result.model.selects and "Red bars reach the threshold, which is dashed.",
                "Dots are median coefficients, and lines span 5% to 95% of the resamples that used the feature.",
                result.model.components > 1
                and result.model.selects
                and "A frequency counts selection in any component.",
            )
    if result.path and result.model.selects:
        yield PageFigure.of(
            f"path_{view}",
            plot_path(result, view),
            f"Stability paths in {view}.",
            "Each line is a feature, and the leading stable ones are coloured. The dotted line is the run's lam.",
            "A feature that stays high as lam grows owes little to the choice of lam.",
        )


def _maps(result: Findings, view: str) -> Iterator[PageFigure]:
    meta, title = result.metas[view], f"Selection frequencies of the {features_of(result, view)}."
    if meta.kind == "image" and meta.geometry:
        yield PageFigure.of(
            f"brain_{view}",
            plot_brain(result, view),
            title,
            "Above, every voxel that was ever selected, seen from three sides; stable ones have a dark rim.",
            "Below, axial slices through the highest peaks, unsmoothed,",
            "on the MNI152 template."
            if meta.geometry["mni"]
            else "on the study's own mask, since the images' headers do not say that they are in MNI space.",
        )
    elif meta.kind == "genotypes":
        yield PageFigure.of(
            f"genome_{view}",
            plot_genome(result, view),
            title,
            "Each dot is a SNP that was selected at least once. SNPs in LD split their votes, so a region can be",
            "stable when none of its SNPs is. The leading stable loci are named by their most frequent SNP.",
        )
    elif meta.kind == "surface" and feature_noun(meta) != "parcel":
        yield PageFigure.of(
            f"surface_{view}",
            plot_surface(result, view),
            title,
            "Each dot is a point that was selected at least once.",
            meta.geometry and f"To see them on a mesh, open frequency_{view} in a surface viewer.",
        )


def correlation_figures(result: Findings) -> Iterator[PageFigure]:
    views = [view for view in result.metas if result.stability.mean_selected(view)]
    for first, second in islice(combinations(views, 2), _MOST_PAIRS):
        yield PageFigure.of(
            f"correlations_{first}.{second}",
            plot_correlations(result, first, second),
            f"Correlations of {first} with {second}.",
            "The leading features of each view, stable or not, with any covariates removed.",
            result.lasso and "The lasso's, from the same resamples, show what asking the views to agree has changed.",
            "These subjects also chose the features, so the correlations would be weaker in new ones.",
        )
