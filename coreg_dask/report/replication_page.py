"""The page of a replication."""

from collections.abc import Iterator

from coreg_dask.analysis.replicated import Replicated
from coreg_dask.report.figures.replication import draw_effects, draw_predictions
from coreg_dask.report.gallery import PageFigure
from coreg_dask.report.html import Section, short_page
from coreg_dask.report.loci_tables import place_columns
from coreg_dask.report.overview_page import confusion_figure
from coreg_dask.report.replication import rows, shown
from coreg_dask.report.tables import NONE, PageTable
from coreg_dask.report.words import Facts, counted, listed

_MOST_LOCI, _MOST_DRAWN = 25, 6
_METHODS = (
    "The run's fit to all its subjects was applied to the new ones unchanged. The covariates, and the new study's own "
    "ancestry components, were removed from the outcome and from what the views add to the prediction. The explained "
    "share and the calibration slope compare what was left of the two. Intervals are from 1,000 bootstrap samples of "
    "whole families. Each locus was tested at its peak, one-sided in the direction that the run found, allowing for "
    "relatives. The q-values are Benjamini and Hochberg's, over all the loci that could be tested."
)


def replication_page(found: Replicated, facts: Facts) -> bytes:
    several = len(found.subjects) > 1
    tiles = [(f"{found.count:,}", "new subjects")]
    for measure in ["balanced error"] if several else ["explained", "AUC", "correlation"]:
        tiles += [(shown(row), row["measure"]) for row in rows(found, measure)[:1]]
    sections = [Section("Scores", tables=[_scores(found, several)], figures=list(_figures(found)))]
    if len(found.loci):
        tiles.append((f"{found.loci['replicated'].sum():,} of {found.loci['p'].count():,}", "loci replicate"))
        title, caption = (
            "Each locus's z in the two studies.",
            "The run chose them for their height, so expect them lower.",
        )
        figure = PageFigure.of("effects", draw_effects(found.loci), title, caption)
        sections.append(Section("Loci", tables=list(_loci(found, several)), figures=[figure]))
    outcome = found.first.settings.outcome or f"what {listed(found.first.metas)} share"
    title = counted(len(found.subjects), "trait") if several and found.confusion is None else outcome
    return short_page(f"Replication: {title}", facts, tiles, [], [*sections, Section("Methods", _METHODS)])


def _scores(found: Replicated, several: bool) -> PageTable:
    table = [row for _, row in found.scores.iterrows()]
    words = {name: found.scores[name].tolist() for name in ["outcome"] * several + ["measure"]}
    numbers = {
        "value": [shown(row) for row in table],
        "95% interval": [f"{shown(row, 'low')} to {shown(row, 'high')}" for row in table],
        "subjects": [f"{count:,}" for count in found.scores["subjects"]],
    }
    note = (
        "The explained share is of the variance that the covariates leave. A calibration slope below 1 means that the "
        "predictions are spread too wide. The mean error is the prediction less the outcome."
    )
    return PageTable("Scores in the new subjects", note, words, numbers)


def _figures(found: Replicated) -> Iterator[PageFigure]:
    if found.confusion is not None:
        yield confusion_figure(found.confusion)
    for name, subjects in list(found.subjects.items())[:_MOST_DRAWN] if found.first.tuning.predicts else ():
        calibration = (
            "For calibration, subjects are put in equal groups by their prediction. The line is a perfect one."
        )
        yield PageFigure.of("predictions", draw_predictions(subjects, name), f"The predictions of {name}.", calibration)


def _loci(found: Replicated, several: bool) -> Iterator[PageTable]:
    for view, table in found.loci.groupby("view", sort=False):
        top = table.sort_values("locus", kind="stable").head(_MOST_LOCI).dropna(axis=1, how="all")
        top = top.reindex(columns=top.columns.union(["beta_new", "p", "q"], sort=False))
        words = {name: top[name].astype(str).tolist() for name in ["outcome"] * several + ["locus"]} | place_columns(
            top
        )
        headings = {"beta": "effect in the run", "beta_new": "effect here", "p": "one-sided p", "q": "q"}
        numbers = {
            heading: [NONE if value != value else f"{value:.2g}" for value in top[name]]
            for name, heading in headings.items()
        }
        more = f"{len(table) - len(top):,} more are in the table of loci beside this page." * (len(table) > len(top))
        yield PageTable(f"The run's loci in {view}", more, words, numbers, top["replicated"].tolist(), "replicated")
