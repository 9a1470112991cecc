"""The answer for several outcomes, in plain words and as `summary.json`."""

from collections.abc import Iterator
from typing import Any

from coreg_dask.analysis.outcomes import Outcomes
from coreg_dask.design.coding import some
from coreg_dask.report.conclusions import locus_name, rate
from coreg_dask.report.words import Facts, counted, listed, percent

_NAMED = 5


def noun(outcomes: Outcomes[Any]) -> str:
    return "class" if outcomes.classes else "trait"


def summarise_outcomes(outcomes: Outcomes[Any]) -> Facts:
    classes = outcomes.classes
    return {
        "headline": " ".join(_headline(outcomes)),
        "conclusions": [*_conclusions(outcomes), *cautions(outcomes)],
        "outcomes": outcomes.folders,
        "loci_overall": {view: int(table["found_overall"].sum()) for view, table in outcomes.loci.items()},
        "balanced_error": classes and round(classes.balanced_error, 6),
    }


def _headline(outcomes: Outcomes[Any]) -> Iterator[str]:
    count, predicted = counted(len(outcomes.results), noun(outcomes)), outcomes.table["outcome_predicted"]
    if classes := outcomes.classes:
        verdict = "are" if predicted.any() else "are not clearly"
        yield (
            f"The {count} of {outcomes.first.settings.outcome} {verdict} told apart: on held-out subjects the balanced "
            f"error is {percent(classes.balanced_error)}, where guessing gives {percent(1 - 1 / len(classes.levels))}."
        )
    if outcomes.loci:
        found = [name for table in outcomes.loci.values() for name in table["outcome"][table["found_overall"]]]
        loci = f"{counted(len(found), 'locus')} {'is' if len(found) == 1 else 'are'}" if found else "No locus is"
        which = "" if len(set(found)) == len(outcomes.results) else f"{len(set(found)) or 'any'} of "
        yield f"{loci} associated with {which}the {count}, {rate(outcomes.first.settings.fdr)} over all of them."
    if not classes and predicted.notna().any():
        verb = "is" if predicted.sum() < 2 else "are"
        yield f"On held-out subjects, {predicted.sum() or 'none'} of the {count} {verb} predicted."


def _conclusions(outcomes: Outcomes[Any]) -> Iterator[str]:
    table = outcomes.table.set_index("outcome")
    if classes := outcomes.classes:
        right = (
            f"{classes.confusion.loc[name, name]:,} of {count:,} {name}" for name, count in table["positive"].items()
        )
        yield f"The right class was given to {listed(right)}. Tuning saw these subjects, so that is optimistic."
    else:
        fewest, most = table["subjects"].min(), table["subjects"].max()
        yield f"Each trait was analysed in all who have it: {f'{fewest:,} to ' * bool(fewest < most)}{most:,} subjects."
        if len(best := table[table["outcome_predicted"].eq(True)]):
            shares = [f"{name} ({percent(1 - rss)})" for name, rss in best["rss"].sort_values().items()]
            yield f"The share of variance that the views explain is highest for {some(shares, _NAMED)}."
    for view, loci in outcomes.loci.items():
        found = loci[loci["found_overall"]]
        top = found.loc[found["z_joint"].abs().sort_values(ascending=False).index].drop_duplicates("outcome").head(3)
        if len(top):
            names = listed(f"{locus_name(locus)} for {locus['outcome']}" for _, locus in top.iterrows())
            yield f"The strongest {'locus' if len(top) == 1 else 'loci'} in {view}: {names}."
    yield f"Each {noun(outcomes)} has a folder with its own tables and report."


def cautions(outcomes: Outcomes[Any]) -> Iterator[str]:
    settings, count = outcomes.first.settings, len(outcomes.results)
    if outcomes.loci and count / (settings.null_draws + 1) > settings.fdr:
        yield (
            f"With {counted(count, noun(outcomes))}, a lone locus cannot reach an overall q of {settings.fdr:g}. "
            f"That takes `null_draws={round(count / settings.fdr)}`."
        )
    concerned: dict[str, list[str]] = {}
    for name, result in outcomes.results.items():
        for text in result.warnings:
            concerned.setdefault(text, []).append(name)
    for text, names in list(concerned.items())[:_NAMED]:
        yield text if len(names) == count else f"{some(names, _NAMED)}: {text}"
    if len(concerned) > _NAMED:
        yield f"The report of each {noun(outcomes)} has its further cautions."
