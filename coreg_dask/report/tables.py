"""The report's tables, as text. The full ones are the run's TSV files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coreg_dask.analysis.findings import Findings
from coreg_dask.design.coding import some
from coreg_dask.report.places import leading, region_names
from coreg_dask.report.words import (
    REGION_NOUNS,
    STAGES,
    Facts,
    coordinates,
    feature_noun,
    features_of,
    with_error,
)

_FEWEST, _MOST = 8, 25
NONE = "\N{EN DASH}"


@dataclass(frozen=True)
class PageTable:
    title: str
    note: str
    words: Mapping[str, Sequence[str]]
    numbers: Mapping[str, Sequence[str]]
    """These columns follow the words, and align right."""
    stable: Sequence[bool] = ()
    """Which rows pass, for a last column headed by `verdict`."""
    verdict: str = "stable"
    links: Sequence[str] = ()
    """Where the first cell of each row leads."""


def view_tables(result: Findings, view: str) -> Iterator[PageTable]:
    if result.stability.mean_selected(view):
        yield _features(result, view)
        if (regions := result.regions(view)) is not None and result.model.selects:
            for kind, table in regions[regions["frequency"] > 0].groupby("kind"):
                yield _regions(view, kind, table)


def _features(result: Findings, view: str) -> PageTable:
    meta, shown = result.metas[view], leading(result.stable, view, _FEWEST, _MOST)
    features, fit = meta.features.iloc[shown], result.stability.full_fit(view).iloc[shown]
    noun, sparse = feature_noun(meta), result.model.selects
    words: dict[str, Sequence[str]] = {noun: features.index.tolist()}
    if meta.kind == "image" and meta.geometry:
        words["x, y, z"] = [coordinates(place) for place in features[list("xyz")].to_numpy()]
    if meta.kind == "genotypes" and (meta.features["position"] > 0).any():
        places = zip(features["chromosome"], features["position"], strict=True)
        words["position"] = [f"{chromosome}:{at:,}" if at > 0 else "unknown" for chromosome, at in places]
    if meta.kind == "genotypes" and (features["allele"] != ".").any():
        words["counted allele"] = features["allele"].tolist()
    for kind, names in region_names(result.stable, view, shown).items():
        if kind != "ld_block" or "position" in words:
            words[REGION_NOUNS[kind]] = [some(each, 3) or NONE for each in names]
    numbers = {"frequency": fixed(result.stability.shares(view)[shown], 2)} if sparse else {}
    columns = [name for name in fit if name.partition("_")[0] in result.stability.coefficient_names][:4]
    decimals = max(3, 1 - int(np.floor(np.log10(fit[columns].abs().max(axis=None) or 1))))
    numbers |= {name: fixed(fit[name] + 0.0, decimals) for name in columns}
    more = len(result.stable.positions(view)) - len(shown)
    note = "Coefficients are of the fit to all subjects, on standardised data. "
    if len(result.stability.coefficient_names) == 2:
        note += "alpha predicts the outcome and theta makes the views agree; a feature may be stable through either. "
    note += f"{more:,} more are stable. " if more > 0 and sparse else ""
    stable = result.is_stable(view)[shown].tolist() if sparse else ()
    return PageTable(
        f"The leading {features_of(result, view)}", f"{note}All are in selection_{view}.tsv.", words, numbers, stable
    )


def _regions(view: str, kind: str, table: pd.DataFrame) -> PageTable:
    # A region that is hit far beyond chance is shown even if it is too large to be called stable.
    beyond = (table["frequency"] - table["chance"]) / np.maximum(1 - table["chance"], 0.05)
    table = table.iloc[np.argsort(np.where(table["selected"], -2, -beyond), kind="stable")]
    stable, top = table["selected"].sum(), table.head(np.clip(table["selected"].sum(), 5, _MOST))
    numbers = {"size": fixed(top["size"], 0), "chance": fixed(top["chance"], 3)}
    numbers |= {name: fixed(top[name], 2) for name in ("needed", "frequency")}
    note = (
        "A region's frequency is the share of resamples that selected any of its members. Chance is what its size "
        "alone would give, and so a large region needs more. "
        + (f"{stable - len(top):,} more are stable. " if stable > len(top) else "")
        + f"All are in regions_{view}.tsv."
    )
    words = {REGION_NOUNS[kind]: top["region"].astype(str).tolist()}
    return PageTable(f"The leading {REGION_NOUNS[kind]}s", note, words, numbers, top["selected"].tolist())


def score_tables(result: Findings, facts: Facts) -> Iterator[PageTable]:
    error = "deviance" if result.model.logistic else "RSS"
    rows = {"tuning (optimistic)" if facts["chosen"]["tuned"] else "cross-validation": facts["tuning_scores"]}
    rows |= {"nested cross-validation": facts["nested_scores"]} if result.nested else {}
    names = {"rss": f"relative {error}", "correlation": "correlation of the views", "auc": "AUC"}
    numbers = {
        title: [with_error(row, name, 3) for row in rows.values()]
        for name, title in names.items()
        if name in facts["tuning_scores"]
    }
    note = "Errors are standard errors over the folds."
    note += " For scores that tuning has not flattered, add the option `nested`." * (
        facts["chosen"]["tuned"] and not result.nested
    )
    yield PageTable("Held-out scores", note, {"from": list(rows)}, numbers)
    if len(result.metas) > 1:
        yield from _verdict_tables(result, error)
    if result.nested and (table := result.nested.classification) is not None:
        accuracy = [with_error(row, "accuracy", 3) for row in table.to_dict("records")]
        share = float(np.mean(np.asarray(result.nested.classes)))
        yield PageTable(
            "Classification on the selected features",
            "A linear SVM on the features that the model chose inside each outer fold, and on as many chosen by "
            "t-test. "
            + ("" if result.cohort.design.binary else "The outcome is split at the training subjects' median. ")
            + f"Always naming the larger class has an accuracy of {max(share, 1 - share):.3f}.",
            {"views": table["views"].tolist(), "chosen by": table["selection"].tolist()},
            {"features": fixed(table["features"], 1), "accuracy": accuracy, "AUC": fixed(table["auc"], 3)},
        )


def _verdict_tables(result: Findings, error: str) -> Iterator[PageTable]:
    if (views := result.verdict.views) is not None:
        numbers: dict[str, Sequence[str]] = {
            f"relative {error}": [with_error(row, "rss", 3) for row in views.to_dict("records")]
        }
        numbers |= {"AUC": fixed(views["auc"], 3)} if "auc" in views else {}
        numbers["weight"] = fixed(views["weight"], 2)
        note = "Each view's own part of the model, on held-out subjects. The weight is what it counts in a prediction."
        yield PageTable(
            "Each view by itself",
            note,
            {"view": views["view"].tolist()},
            numbers,
            views["predicts"].tolist(),
            "predicts",
        )
    if (pairs := result.verdict.pairs) is not None:
        numbers = {"correlation": [with_error(row, "correlation") for row in pairs.to_dict("records")]}
        note = "The correlation of two views' held-out scores."
        if "about_outcome" in pairs:
            numbers |= {
                "first with outcome": fixed(pairs["outcome_1"], 2),
                "second with outcome": fixed(pairs["outcome_2"], 2),
            }
            note += " Their agreement is about the outcome only if each score correlates with that too."
        names = {"first": pairs["view_1"].tolist(), "second": pairs["view_2"].tolist()}
        yield PageTable("Each pair of views", note, names, numbers, pairs["agree"].tolist(), "agree")


def check_tables(result: Findings, facts: Facts) -> Iterator[PageTable]:
    absent = [
        (step, reason, count)
        for step, whole in (("ingest", result.left_out), ("the joint fits", result.cohort.dropped))
        for reason, count in whole["reason"].value_counts().head(_MOST).items()
    ]
    if absent:
        steps, reasons, counts = zip(*absent, strict=True)
        note = "Their IDs are in private.tsv, which is not meant to be passed on."
        yield PageTable(
            "Subjects who were not used", note, {"in": steps, "reason": reasons}, {"subjects": fixed(counts, 0)}
        )
    views = facts["views"].values()
    dropped = [", ".join(f"{n:,} {why}" for why, n in each["dropped_at_ingest"].items() if n) for each in views]
    yield PageTable(
        "Features",
        "Constant features stay in the tables, and are never selected.",
        {"view": list(facts["views"]), "dropped at ingest": [text or "none" for text in dropped]},
        {
            "kept": fixed([each["features"] for each in views], 0),
            "constant": fixed([each["constant"] for each in views], 0),
            "selected per resample": fixed([each["mean_selected"] for each in views], 1),
        },
    )
    stages = {title: facts["convergence"][name] for name, title in STAGES.items() if name in facts["convergence"]}
    yield PageTable(
        "Convergence",
        f"The tolerance is {result.settings.tol:g}, and the worst refit ended at "
        f"{facts['convergence']['worst_optimality']:g}.",
        {"step": list(stages)},
        {
            "fits": fixed([stage["fits"] or np.nan for stage in stages.values()], 0),
            "not converged": fixed([stage["unconverged"] for stage in stages.values()], 0),
        },
    )


def fixed(values: Sequence[float] | np.ndarray | pd.Series, decimals: int) -> Sequence[str]:
    return [NONE if np.isnan(value) else f"{value:,.{decimals}f}" for value in values]
