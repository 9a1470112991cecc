"""Scoring a finished run in another study that has its outcome."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from warnings import warn

import numpy as np
import pandas as pd
from scipy.special import expit

from coreg_dask.analysis.calls import context_of
from coreg_dask.analysis.options import settings_among
from coreg_dask.analysis.replicated import Replicated
from coreg_dask.association.loci import q_values
from coreg_dask.cluster.clients import Cluster
from coreg_dask.errors import InputError
from coreg_dask.readers.tables import find_column
from coreg_dask.report.replication import summarise_replication
from coreg_dask.resampling.design import Design
from coreg_dask.runs.matching import match, view_in
from coreg_dask.runs.prediction import Predictions, results_of
from coreg_dask.runs.result import Printable, Result
from coreg_dask.steps.association import associate_views
from coreg_dask.steps.classes import balanced_error, confusion_matrix
from coreg_dask.steps.loci import Association
from coreg_dask.steps.replication import MEASURES, NewSubjects, with_intervals
from coreg_dask.store.addresses import Address, require_outside_stores, resolve
from coreg_dask.store.files import write_file
from coreg_dask.store.study import Study

_FEWEST = 10  # new subjects
_PLACES = ["lead", "chromosome", "position", "start", "end", "x", "y", "z", "genes", "atlas_regions", "regions"]
SUFFIXES = "_scores.tsv", "_loci.tsv", ".html"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Replication(Replicated, Printable):
    """How a run fares in new subjects. Printing it gives the answer in plain words.

    Attributes
    ----------
    scores : DataFrame
        A row for each `measure`, with its `value` and its 95% interval from `low` to `high`.
    loci : DataFrame
        Each locus that the run found, with its effect in both studies, `same_sign`, a one-sided `p` and its `q`.
    confusion : DataFrame or None
        For three or more classes, the number of each true class who were given each class.
    """

    @cached_property
    def summary(self) -> dict[str, Any]:
        return summarise_replication(self)

    def save(self, stem: Address) -> None:
        """Write the page as `<stem>.html`, and the tables as `<stem>_scores.tsv` and `<stem>_loci.tsv`."""
        from coreg_dask.report.replication_page import replication_page
        from coreg_dask.runs.rendering import as_text_table

        require_outside_stores(stem := resolve(stem).removesuffix(".html"))
        contents = as_text_table(self.scores), as_text_table(self.loci), replication_page(self, self.summary)
        for suffix, content in zip(SUFFIXES, contents, strict=True):
            write_file(stem + suffix, content)

    def __repr__(self) -> str:
        return f"<Replication: {self.loci['replicated'].sum()} of {len(self.loci)} loci>"


def replicate(
    run: Address,
    study: Study | Address,
    *,
    allow_missing: bool = False,
    trust_scale: bool = False,
    note: Callable[[str], object] = warn,
    client: Cluster | None = None,
) -> Replication:
    """Score a finished run in new subjects who have its outcome, and test each of its loci there.

    Parameters
    ----------
    run : path or URL
        The run's folder.
    study : Study, path or URL
        The new subjects. Any who were in the run are left out.
    allow_missing, trust_scale, note
        As for `predict`.
    client : Client, cluster or str, optional
        As for `run`.

    Returns
    -------
    Replication
    """
    return score(Predictions.of(run, study, note, allow_missing=allow_missing, trust_scale=trust_scale), client)


def score(predictions: Predictions, client: Any = None) -> Replication:
    study, results, subjects, scores, loci, repeated = predictions.study, results_of(predictions.fitted), {}, [], [], 0
    samples, confusion = study.phenotypes(), None
    known = {name: each for name, each in results.items() if not name or _has(samples, str(each.settings.outcome))}
    if not known:
        raise InputError(f"The study lacks the outcome {next(iter(results.values())).settings.outcome!r}.")
    for name, result in known.items():
        again = _were_in_the_run(result, samples)
        if (~again).sum() < _FEWEST:
            raise InputError(
                f"A replication takes {_FEWEST} subjects who were not in the run, and has {(~again).sum()}."
            )
        new, own = study.select(subjects=samples.index[~again]) if again.any() else study, predictions.scores[name]
        with context_of(new, _options(result, new), client, every_view=False) as context:
            association = associate_views(context) if result.association else None
        cohort, repeated = context.setup.cohort, max(repeated, int(again.sum()))
        at = np.flatnonzero(~again)[cohort.keep]
        usable = ~np.isnan(own.agreeing[:, 0, at]).all(axis=0)
        design, at = cohort.design.subset(usable), at[usable]
        prediction = own.prediction[at] if result.tuning.predicts else np.full(len(at), np.nan)
        baseline, prediction = (
            expit(each) if result.model.logistic else each for each in (own.baseline[at], prediction)
        )
        if predictions.probabilities is not None:
            prediction = predictions.probabilities[at, list(results).index(name)]
        subjects[name] = NewSubjects(design, baseline, prediction, own.agreeing[:, 0, at])
        scores.append(subjects[name].measures(list(result.metas)).assign(outcome=name))
        loci += [table.assign(outcome=name) for table in _loci(result, new, association)]
    if predictions.probabilities is not None:
        members = np.array([np.asarray(each.design.outcome) for each in subjects.values()])
        seen, probability = members.sum(axis=0) > 0, predictions.probabilities[at]  # A class may be new in this study.
        confusion, measures = _of_classes(
            list(results), design.subset(seen), members.argmax(axis=0)[seen], probability[seen]
        )
        scores.insert(0, measures.assign(outcome=result.settings.outcome))
    table = pd.concat(scores, ignore_index=True)[MEASURES]
    first = next(iter(known.values()))
    return Replication(
        first=first, scores=table, loci=_judged(loci, first), confusion=confusion, subjects=subjects, repeated=repeated
    )


def _has(samples: pd.DataFrame, name: str) -> bool:
    return any(column.casefold() == name.casefold() and samples[column].notna().any() for column in samples)


def _were_in_the_run(result: Result, samples: pd.DataFrame) -> np.ndarray:
    """Two cohorts may both number their subjects from 1, so the same ID counts only if the outcomes agree too."""
    cohort, shared = result.cohort, samples.index.isin(result.cohort.subjects)
    if cohort.outcome is None or cohort.design.outcome is None or not shared.any():
        return shared
    column = samples[find_column(samples, cohort.outcome.name)][shared].dropna()
    trained = pd.Series(cohort.design.outcome, cohort.subjects)[column.index]
    return shared & (len(column) == 0 or np.isclose(cohort.outcome.encode(column), trained).mean() >= 0.98)


def _options(result: Result, study: Study) -> dict[str, Any]:
    """The run's design, with this study's own ancestry, relatives and views."""
    settings, samples = result.settings, study.phenotypes()
    names = "outcome", "positive", "covariates", "categorical", "linear", "groups", "keep_outliers", "seed"
    options = {name: getattr(settings, name) for name in names}
    options["groups"] = settings.groups if settings.groups and _has(samples, settings.groups) else None
    for name in ("missing", "real"):
        declared = (getattr(settings, name) or {}).items()
        options[name] = {column: codes for column, codes in declared if _has(samples, column)} or None
    options["views"] = [found for view in result.metas if (found := view_in(study, view))]
    own = {
        "genotype_pcs": 0 if settings.genotype_pcs == 0 else None,
        "kinship": "none" if settings.kinship == "none" else None,
    }
    return settings_among(options | own | {"model": "lasso" if settings.outcome else "rcca", "null_draws": 19})


def _loci(result: Result, study: Study, association: Association | None) -> Iterator[pd.DataFrame]:
    """Each locus is tested at its lead alone, in the direction that the run found."""
    for view, meta in result.metas.items():
        if not (result.association and association and (source := view_in(study, view))):
            continue
        before, after, count = result.association.views[view], association.views[source], result.association.found(view)
        leads, table = before.lead[:count], result.association.loci[view].head(count)
        found = match(view, meta, leads, before.mean[leads], before.subjects, study)
        beta, se, p = (np.where(found.absent, np.nan, each[found.places]) for each in (after.beta, after.se, after.p))
        beta = np.where(found.flipped, -beta, beta)
        same = np.sign(beta) == np.sign(table["z_joint"])
        tests = {"beta_new": beta, "se_new": se, "same_sign": same, "p": np.where(same, p / 2, 1 - p / 2)}
        yield table.filter(["locus", *_PLACES, "beta", "se"]).assign(view=view, **tests)


def _judged(tables: list[pd.DataFrame], result: Result) -> pd.DataFrame:
    """Benjamini and Hochberg's q, over all the loci that could be tested."""
    columns = ["outcome", "view", "locus", "lead", "beta", "se", "beta_new", "se_new", "same_sign", "p"]
    table = pd.concat([each for each in tables if len(each)] or [pd.DataFrame(columns=columns)], ignore_index=True)
    p = table["p"].dropna().astype(float).sort_values()
    table = table[[*columns[:4], *table.columns.drop(columns), *columns[4:]]]
    table = table.assign(
        q=pd.Series(q_values(len(p) * p.to_numpy()), p.index),
        same_sign=table["same_sign"].astype("boolean").where(table["p"].notna()),
    )
    return table.assign(replicated=table["q"] <= result.settings.fdr)


def _of_classes(
    levels: list[str], design: Design, truth: np.ndarray, probability: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    given = probability.argmax(axis=1)
    measures = {
        "balanced error": lambda at: balanced_error(truth[at], given[at]),
        "accuracy": lambda at: np.mean(truth[at] == given[at]),
        "mean probability of the given class": lambda at: probability[at].max(axis=1).mean(),
    }
    return confusion_matrix(levels, truth, given), with_intervals(replace(design, classes=truth), measures)
