"""A replication's answer in plain words."""

from collections.abc import Iterator

import pandas as pd

from coreg_dask.analysis.replicated import Replicated
from coreg_dask.design.coding import some
from coreg_dask.report.conclusions import rate
from coreg_dask.report.words import Facts, adjusted_for, counted

_SHARES = {"explained", "balanced error", "accuracy", "mean probability of the given class"}


def summarise_replication(found: Replicated) -> Facts:
    return {"headline": " ".join(_headline(found)), "conclusions": list(_conclusions(found))}


def shown(row: pd.Series, column: str = "value") -> str:
    form = ".0%" if row["measure"] in _SHARES else ".3g" if row["measure"] == "mean error" else ".2f"
    return format(row[column], form)


def _with_interval(row: pd.Series) -> str:
    return f"{shown(row)} (95% interval {shown(row, 'low')} to {shown(row, 'high')})"


def rows(found: Replicated, measure: str) -> list[pd.Series]:
    return [row for _, row in found.scores[found.scores["measure"].str.startswith(measure)].iterrows()]


def _headline(found: Replicated) -> Iterator[str]:
    start, outcome, adjusted = (
        f"In {found.count:,} new subjects,",
        found.first.settings.outcome,
        adjusted_for(found.first),
    )
    explained, areas = rows(found, "explained"), rows(found, "AUC")
    if found.confusion is not None:
        yield f"{start} the balanced error for {outcome} is {_with_interval(rows(found, 'balanced error')[0])}."
    elif len(explained) > 1:
        holding = sum(row["low"] > 0 for row in explained)
        yield f"{start} the prediction clearly holds for {holding} of {counted(len(explained), 'trait')}."
    elif areas:
        beyond = f", which is {_with_interval(areas[1])} above the covariates'" if len(areas) > 1 else ""
        yield f"{start} {outcome} is predicted with an AUC of {_with_interval(areas[0])}{beyond}."
    elif explained:
        verdict = "holds" if explained[0]["low"] > 0 else "does not clearly hold"
        what = "the variance that the covariates leave" if adjusted else "its variance"
        yield f"{start} the prediction of {outcome} {verdict}: it explains {_with_interval(explained[0])} of {what}."
    else:
        agreeing = [row["low"] > 0 for row in rows(found, "correlation")]
        yield f"{start} the views {'agree' if any(agreeing) else 'do not clearly agree'}."
    if tested := int(found.loci["p"].notna().sum()):
        count, level = int(found.loci["replicated"].sum()), rate(found.first.settings.fdr)
        yield f"{count:,} of {counted(tested, 'locus')} replicate{'s' * (count == 1)} {level}."


def _conclusions(found: Replicated) -> Iterator[str]:
    if found.repeated:
        yield f"{found.repeated:,} of the study's subjects were in the run, and were left out here."
    if len(found.subjects) == 1:
        for row in rows(found, "calibration slope"):
            verdict = "too wide" if row["high"] < 1 else "too narrow" if row["low"] > 1 else "about right"
            if row["low"] > 0:
                yield f"The spread of the predictions is {verdict}: the calibration slope is {_with_interval(row)}."
        for row in rows(found, "mean error"):
            if row["low"] * row["high"] > 0:
                side = "high" if row["value"] > 0 else "low"
                yield f"The predictions are too {side} on average, by {abs(row['value']):.3g}."
        for row in rows(found, "correlation"):
            yield f"The scores of {row['measure'].removeprefix('correlation of ')} correlate {_with_interval(row)}."
    if len(tested := found.loci[found.loci["p"].notna()]):
        same = tested["same_sign"].sum()
        yield f"{same:,} of the {counted(len(tested), 'locus')} kept their sign, where chance would keep half."
    if untested := found.loci["lead"][found.loci["p"].isna()].tolist():
        yield f"The study cannot test {some(untested, 5)}: the peak is absent there, or does not vary."
