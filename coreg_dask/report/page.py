"""`report.html` of one run."""

from collections.abc import Iterator

from coreg_dask.analysis.findings import Findings
from coreg_dask.report import gallery, loci_tables, subjects, tables
from coreg_dask.report.command import call, command
from coreg_dask.report.conclusions import cautions, describe_view
from coreg_dask.report.html import fill
from coreg_dask.report.methods import methods
from coreg_dask.report.words import Facts, counted, feature_noun, listed, percent


def report_files(result: Findings, facts: Facts) -> Iterator[tuple[str, bytes]]:
    """The name and content of each figure, and then of the page."""
    paragraph, references = methods(result)
    scores, correlations = list(gallery.score_figures(result)), list(gallery.correlation_figures(result))
    figures = {view: list(gallery.view_figures(result, view)) for view in result.metas}
    loci = {view: list(gallery.loci_figures(result, view)) for view in result.metas if result.association}
    links = list(gallery.link_figures(result))
    for group in (*loci.values(), links, scores, *figures.values(), correlations):
        yield from ((figure.file, figure.svg) for figure in group)
    page = fill(
        "report.html",
        facts,
        list(cautions(result, facts)),
        title=_title(result),
        model=result.stability.title,
        tiles=list(_tiles(result, facts)),
        subject_table=subjects.table(result),
        loci={
            view: (loci_tables.describe(result, view), loci[view], loci_tables.of_view(result, view)) for view in loci
        },
        links=links,
        link_tables=list(loci_tables.links(result)),
        scores=scores,
        score_tables=tables.score_tables(result, facts),
        views={
            view: (describe_view(result, view), figures[view], tables.view_tables(result, view)) for view in figures
        },
        correlations=correlations,
        check_tables=tables.check_tables(result, facts),
        notes=[note for each in result.region_sets for note in each.origin.get("notes", ())],
        methods=paragraph,
        references=references,
        command=command(result),
        call=call(result),
    )
    yield "report.html", page


def _title(result: Findings) -> str:
    views, outcome = listed(result.metas), result.cohort.outcome
    if outcome is None or not result.model.predicts:
        return f"What {views} share"
    return f"{outcome.name}{f' ({outcome.positive})' if outcome.others else ''} in relation to {views}"


def _tiles(result: Findings, facts: Facts) -> Iterator[tuple[str, str]]:
    """The few numbers that a reader looks for first, each with its label."""
    scores = facts["nested_scores"] or facts["tuning_scores"]
    source = "nested" if facts["nested_scores"] else "optimistic" if facts["chosen"]["tuned"] else "cross-validated"
    yield f"{facts['subjects']['used']:,}", "subjects"
    for view in result.metas if result.association else ():
        found = facts["views"][view]["loci"]["found"]
        yield f"{found:,}", f"{'locus' if found == 1 else 'loci'} in {view}"
    if "auc" in scores:
        yield f"{scores['auc']:.2f}", f"held-out AUC ({source})"
    elif "rss" in scores:
        yield percent(max(1 - scores["rss"], 0)), f"of the variance explained ({source})"
    if "correlation" in scores:
        yield f"{scores['correlation']:.2f}", f"held-out correlation of the views ({source})"
    if test := facts["permutation_test"]:
        yield f"p = {test['p_value']:.2g}", f"from {counted(test['permutations'], 'permutation')}"
    for view in result.verdict.earning(list(result.metas)) if result.model.selects and not result.association else ():
        noun, count = feature_noun(result.metas[view]), facts["views"][view]["stable"]
        yield f"{count:,}", f"stable {noun}{'s' * (count != 1)}" + f" in {view}" * (view.lower() != f"{noun.lower()}s")
