"""The report's tables, as text. The full ones are the run's TSV files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coreg_dask.analysis.findings import Findings
from coreg_dask.design.coding import some
from coreg_dask.report.conclusions import (
    REGION_NOUNS,
    STAGES,
    Facts,
    coordinates,
    counted,
    feature_noun,
    features_of,
    with_error,
)
from coreg_dask.report.places import leading, region_names

_FEWEST, _MOST, _MOST_SUBJECTS = 8, 25, 20
_NONE = "\N{EN DASH}"


@dataclass(frozen=True)
class PageTable:
    title: str
    note: str
    words: dict[str, Sequence[str]]
    numbers: dict[str, Sequence[str]]
    """These columns follow the words, and align right."""
    stable: Sequence[bool] = ()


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
            words[REGION_NOUNS[kind]] = [some(each, 3) or _NONE for each in names]
    numbers = {"frequency": _fixed(result.stability.shares(view)[shown], 2)} if sparse else {}
    columns = [name for name in fit if name.partition("_")[0] in result.stability.coefficient_names][:4]
    decimals = max(3, 1 - int(np.floor(np.log10(fit[columns].abs().max(axis=None) or 1))))
    numbers |= {name: _fixed(fit[name] + 0.0, decimals) for name in columns}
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
    table = table.iloc[np.argsort(np.where(table["selected"], -1, table["chance"] - table["frequency"]), kind="stable")]
    stable, top = table["selected"].sum(), table.head(np.clip(table["selected"].sum(), 5, _MOST))
    numbers = {"size": _fixed(top["size"], 0), "chance": _fixed(top["chance"], 3)}
    numbers |= {name: _fixed(top[name], 2) for name in ("needed", "frequency")}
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
    yield PageTable("Held-out scores", note, {"from": list(rows)}, numbers)  # type: ignore[arg-type]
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
            {"features": _fixed(table["features"], 1), "accuracy": accuracy, "AUC": _fixed(table["auc"], 3)},
        )


def check_tables(result: Findings, facts: Facts) -> Iterator[PageTable]:
    absent = [
        (step, reason, table["subject"].tolist())
        for step, whole in (("ingest", result.left_out), ("this run", result.cohort.dropped))
        for reason, table in whole.groupby("reason")
    ]
    if absent:
        steps, reasons, subjects = zip(*sorted(absent, key=lambda row: -len(row[2]))[:_MOST], strict=True)
        yield PageTable(
            "Subjects who were not used",
            f"{counted(sum(len(row[2]) for row in absent), 'subject')} in all. summary.json lists those whom this run "
            "dropped, and the study lists those who were left out at ingest.",
            {"at": steps, "reason": reasons, "who": [some(each, _MOST_SUBJECTS) for each in subjects]},
            {"subjects": _fixed(list(map(len, subjects)), 0)},
        )
    views = facts["views"].values()
    dropped = [", ".join(f"{n:,} {why}" for why, n in each["dropped_at_ingest"].items() if n) for each in views]
    yield PageTable(
        "Features",
        "Constant features stay in the tables, and are never selected.",
        {"view": list(facts["views"]), "dropped at ingest": [text or "none" for text in dropped]},
        {
            "kept": _fixed([each["features"] for each in views], 0),
            "constant": _fixed([each["constant"] for each in views], 0),
            "selected per resample": _fixed([each["mean_selected"] for each in views], 1),
        },
    )
    stages = {title: facts["convergence"][name] for name, title in STAGES.items() if name in facts["convergence"]}
    yield PageTable(
        "Convergence",
        f"The tolerance is {result.settings.tol:g}, and the worst refit ended at "
        f"{facts['convergence']['worst_optimality']:g}.",
        {"step": list(stages)},
        {
            "fits": _fixed([stage["fits"] or np.nan for stage in stages.values()], 0),
            "not converged": _fixed([stage["unconverged"] for stage in stages.values()], 0),
        },
    )


def _fixed(values: Sequence[float] | np.ndarray | pd.Series, decimals: int) -> Sequence[str]:
    return [_NONE if np.isnan(value) else f"{value:,.{decimals}f}" for value in values]
