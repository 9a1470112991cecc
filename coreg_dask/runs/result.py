"""Everything that a run found."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any

from coreg_dask.analysis.findings import Findings
from coreg_dask.analysis.outcomes import Outcomes
from coreg_dask.report.overview import summarise_outcomes
from coreg_dask.report.summary import summarise


class Printable:
    """Prints as the `headline` and `conclusions` of its summary."""

    summary: Any

    def __str__(self) -> str:
        return "\n".join([self.summary["headline"], "", *self.summary["conclusions"]])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{escape(line)}</li>" for line in self.summary["conclusions"])
        return f"<p><b>{escape(self.summary['headline'])}</b></p><ul>{items}</ul>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Findings, Printable):
    """The records of a run's steps. Get one from `run`, or from `open_run(...).result()`.

    Printing it gives the answer in plain words.

    Attributes
    ----------
    summary : dict
        `summary.json`.
    selected : dict of list of str
        For each view, the stable features, most frequent first.
    thresholds, bounds : dict
        For each view, the frequency from which a feature is stable, and under `max_false` its bound.
    association : Association or None
        As from `associate`, with each locus's frequency and regions. None without an outcome.
    verdict : Verdict
        Whether the outcome is predicted and the views agree, with a table of the `views` and one of their `pairs`.
    tuning : Tuning
        As from `cross_validate`.
    stability : Stability
        As from `stability`, at the chosen point.
    lasso : Stability or None
        The lasso on the same resamples, where gamma is above 0.
    nested, permutation_test, path : Nested, PermutationTest, StabilityPath or None
        None unless they were asked for.
    feature_correlations : Correlations or None
        Between the most frequent features of each pair of views.
    warnings : list of str
        Those of all the steps.
    settings, cohort, metas
        The options; who was used and how they were coded; and each view's features and grid.
    region_sets : list of RegionSet
        The views' LD blocks and given regions.
    study, versions : dict
        The study's `address`, `fingerprint` and `notes`; and the software that made the fits.
    left_out : DataFrame
        The `subject` and `reason` of those who were left out of the study. See also `cohort.dropped`.
    """

    @cached_property
    def summary(self) -> dict[str, Any]:
        return summarise(self)

    def __repr__(self) -> str:
        return f"<Result: {', '.join(f'{len(names)} stable in {view}' for view, names in self.selected.items())}>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Overview(Outcomes[Result], Printable):
    """What `run` returns for several traits, or for an outcome of three or more classes.

    Printing it gives the answer in plain words.

    Attributes
    ----------
    results : dict of Result
        For each trait, or each class against the rest, the run in its own folder.
    table : DataFrame
        `outcomes.tsv`: a row for each of them.
    loci : dict of DataFrame
        For each view, `loci_<view>.tsv`: the loci of all of them, with `q_overall`.
    classes : Classification or None
        For classes, the held-out `confusion` matrix and `balanced_error`.
    summary : dict
        `summary.json`.
    """

    @cached_property
    def summary(self) -> dict[str, Any]:
        return summarise_outcomes(self)

    def __repr__(self) -> str:
        return f"<Overview of {len(self.results)} {'classes' if self.classes else 'traits'}>"
