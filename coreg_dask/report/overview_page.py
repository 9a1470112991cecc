"""`report.html` of a run of several outcomes."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from coreg_dask.analysis.outcomes import Outcomes
from coreg_dask.report.command import command
from coreg_dask.report.figures.outcomes import draw_confusion, draw_loci
from coreg_dask.report.gallery import PageFigure
from coreg_dask.report.html import Section, short_page
from coreg_dask.report.loci_tables import place_columns
from coreg_dask.report.overview import cautions, noun
from coreg_dask.report.tables import NONE, PageTable, fixed
from coreg_dask.report.words import Facts, counted, listed, percent

_MOST_LOCI, _MOST_EACH, _MOST_DRAWN = 40, 5, 60


def overview_files(outcomes: Outcomes[Any], facts: Facts) -> Iterator[tuple[str, bytes]]:
    first, classes, count = outcomes.first, outcomes.classes, counted(len(outcomes.results), noun(outcomes))
    sections = [Section("Classes" if classes else "Traits", tables=[_outcome_table(outcomes)])]
    tiles = [(f"{len(outcomes.results):,}", count.partition(" ")[2])]
    if classes:
        tiles.append((percent(classes.balanced_error), "held-out balanced error"))
        sections.append(Section("Held-out classes", figures=[confusion_figure(classes.confusion)]))
    for view, loci in outcomes.loci.items():
        tiles.append(
            (f"{facts['loci_overall'][view]:,}", f"{'locus' if facts['loci_overall'][view] == 1 else 'loci'} in {view}")
        )
        if len(found := loci[loci["found_overall"]]):
            figures = _loci_figures(outcomes, view, found)
            sections.append(Section(f"Loci in {view}", tables=[_loci_table(outcomes, view, found)], figures=figures))
    sections.append(Section("Methods", text=_methods(outcomes)))
    yield from ((figure.file, figure.svg) for section in sections for figure in section.figures)
    title = f"The {count} of {first.settings.outcome}" if classes else count
    title, again = f"{title} in relation to {listed(outcomes.metas)}", command(first, _options(outcomes))
    yield "report.html", short_page(title, facts, tiles, list(cautions(outcomes)), sections, again)


def confusion_figure(confusion: pd.DataFrame) -> PageFigure:
    shade = "Each cell counts subjects, and is shaded by its share of its row."
    return PageFigure.of("confusion", draw_confusion(confusion), "The class that each subject was given.", shade)


def _options(outcomes: Outcomes[Any]) -> dict[str, Any]:
    """Where the command of the whole differs from that of its first outcome."""
    settings = [each.settings for each in outcomes.results.values()]
    if outcomes.classes:
        numbers = all(level.lstrip("-").replace(".", "", 1).isdigit() for level in outcomes.results)
        return {"positive": None, "categorical": [*settings[0].categorical, *[settings[0].outcome] * numbers]}
    declared = {
        name: {key: codes for each in settings for key, codes in (getattr(each, name) or {}).items()}
        for name in ("missing", "real")
    }
    positive = {each.positive for each in settings}
    names = list(outcomes.results)
    return {
        "outcome": names + [""] * (len(names) == 1),
        "positive": positive.pop() if len(positive) == 1 else None,
        **declared,
    }


def _outcome_table(outcomes: Outcomes[Any]) -> PageTable:
    table, numbers = outcomes.table, {}
    numbers["subjects"] = [f"{count:,}" for count in table["positive" if outcomes.classes else "subjects"]]
    for view in outcomes.loci:
        numbers[f"loci in {view}"] = [f"{count:,}" for count in table[f"loci_overall_{view}"]]
    if "rss" in table and not outcomes.classes:
        numbers["explained"] = [percent(max(1 - rss, 0)) for rss in table["rss"]]
    for column, heading in (("auc", "AUC"), ("correlation", "r of the views")):
        if column in table:
            numbers[heading] = [NONE if value != value else f"{value:.2f}" for value in table[column]]
    nested = "nested cross-validation" if outcomes.first.nested else "tuning, so they are optimistic"
    note = f"Each name leads to its own report. Loci are counted at the overall rate. The scores are from {nested}."
    predicted = table["outcome_predicted"]
    return PageTable(
        "Each class against the rest" if outcomes.classes else "The traits",
        f"{note} All are in outcomes.tsv.",
        {noun(outcomes): table["outcome"].tolist()},
        numbers,
        predicted.tolist() if predicted.notna().all() else (),
        "predicted",
        [f"{folder}/report.html" for folder in table["folder"]],
    )


def _loci_table(outcomes: Outcomes[Any], view: str, found: pd.DataFrame) -> PageTable:
    ranked = found.loc[found["z_joint"].abs().sort_values(ascending=False, kind="stable").index]
    shown = (
        ranked.groupby("outcome").head(max(min(_MOST_LOCI // len(outcomes.results), _MOST_EACH), 1)).head(_MOST_LOCI)
    )
    shown = shown.sort_values(
        "outcome", kind="stable", key=lambda names: pd.Index(shown["outcome"].unique()).get_indexer(names)
    )
    words: dict[str, Sequence[str]] = {noun(outcomes): shown["outcome"].tolist(), **place_columns(shown)}
    numbers = {"z": fixed(shown["z_outcome"], 1), "overall q": [f"{q:.2g}" for q in shown["q_overall"]]}
    if outcomes.first.model.selects:
        numbers["frequency"] = fixed(shown["frequency"], 2)
    more = f"{len(found) - len(shown):,} more were found. " * (len(found) > len(shown))
    return PageTable(f"The highest loci of each {noun(outcomes)}", f"{more}All are in loci_{view}.tsv.", words, numbers)


def _loci_figures(outcomes: Outcomes[Any], view: str, found: pd.DataFrame) -> list[PageFigure]:
    if outcomes.metas[view].kind != "genotypes":
        return []
    rows = found["outcome"].value_counts().index[:_MOST_DRAWN]
    figure = draw_loci(outcomes.metas[view], found, [name for name in outcomes.results if name in rows])
    sizes = "A larger dot is a higher z. Dots above one another may be one locus that bears on several outcomes."
    return [PageFigure.of(f"loci_{view}", figure, f"Where the loci in {view} lie.", sizes)]


def _methods(outcomes: Outcomes[Any]) -> str:
    text = "Each trait was analysed by itself, in all subjects who had it."
    if outcomes.classes:
        text = (
            "Each class was set against the rest, with folds and resamples stratified by all the classes. A "
            "multinomial logistic regression on the classes' held-out predictions gave the probabilities, and was "
            "scored on the same folds. Each subject was given the most probable class."
        )
    if outcomes.loci:
        text += (
            f" In each view, the loci of all {counted(len(outcomes.results), noun(outcomes))} were ranked together "
            "by the number of false loci expected at their height, and the false discovery rate was held at "
            f"{100 * outcomes.first.settings.fdr:g}% over all of them."
        )
    return f"{text} The report of each {noun(outcomes)} has the other methods, and the references."
