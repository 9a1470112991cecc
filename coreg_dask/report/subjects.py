"""The table of the subjects: counts, the outcome and the covariates, by class or by site."""

from collections.abc import Iterator, Sequence

import numpy as np

from coreg_dask.analysis.findings import Findings
from coreg_dask.design.cohort import Cohort
from coreg_dask.report.tables import NONE, PageTable

_MOST_COLUMNS, _MOST_LEVELS, _MOST_ROWS = 6, 6, 40
_FEWEST = 5  # A mean of fewer subjects would all but give their own values.


def table(result: Findings) -> PageTable:
    cohort = result.cohort
    groups = {"all": np.ones(len(cohort.keep), bool)} | _groups(cohort)
    rows = {"subjects": [f"{members.sum():,}" for members in groups.values()]}
    for name, values, is_share in list(_variables(cohort))[:_MOST_ROWS]:
        if name not in groups:
            decimals = None if is_share else int(np.clip(1 - np.floor(np.log10(values.std() or 1)), 0, 9))
            rows[name] = [_cell(values[members], decimals) for members in groups.values()]
    columns: dict[str, Sequence[str]] = dict(zip(groups, zip(*rows.values(), strict=True), strict=True))
    note = "Those of the joint fits. A measurement has its mean and standard deviation, and a category its count."
    return PageTable("The subjects", note, {"": list(rows)}, columns)


def _covariates(cohort: Cohort) -> Iterator[tuple[str, list[str] | None, np.ndarray]]:
    """Each covariate's name, its levels, and its columns of the design."""
    start = 0
    for each in cohort.covariates:
        width = len(each.levels or " ")
        columns, start = cohort.design.covariates[:, start : start + width], start + width
        if each.ordered and width > _MOST_LEVELS:
            yield each.name, None, columns @ np.array(each.levels, float)[:, None]
        else:
            yield each.name, each.levels, columns


def _groups(cohort: Cohort) -> dict[str, np.ndarray]:
    outcome, values = cohort.outcome, np.asarray(cohort.design.outcome)
    if outcome and outcome.others:
        return {
            f"{outcome.name} {outcome.positive}": values == 1,
            outcome.others[0] if len(outcome.others) == 1 else "others": values == 0,
        }
    fitting = [each for each in _covariates(cohort) if each[1] and len(each[1]) <= _MOST_COLUMNS]
    name, levels, columns = max(fitting, key=lambda each: len(each[1] or ()), default=("", None, np.empty((0, 0))))
    return {f"{name} {level}": column > 0 for level, column in zip(levels or (), columns.T, strict=True)}


def _variables(cohort: Cohort) -> Iterator[tuple[str, np.ndarray, bool]]:
    if cohort.outcome and cohort.design.outcome is not None and not cohort.outcome.others:
        yield cohort.outcome.name, cohort.design.outcome, False
    for name, levels, columns in _covariates(cohort):
        if levels is None:
            yield name, columns[:, 0], False
            continue
        shown = np.sort(np.argsort(-columns.sum(axis=0), kind="stable")[:_MOST_LEVELS])
        yield from ((f"{name} {levels[at]}", columns[:, at], True) for at in shown)
        if others := len(levels) - len(shown):
            yield f"{name}, {others:,} other{'s' * (others > 1)}", 1 - columns[:, shown].sum(axis=1), True


def _cell(values: np.ndarray, decimals: int | None) -> str:
    """Without `decimals`, the values mark the members of a category."""
    if decimals is None and len(values):
        return f"{values.sum():,.0f} ({values.mean():.0%})"
    if len(values) < _FEWEST:
        return NONE
    return f"{values.mean():,.{decimals}f} ({values.std(ddof=1):,.{decimals}f})"
