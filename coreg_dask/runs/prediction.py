"""Applying a finished run's fit to another study."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any
from warnings import warn

import numpy as np
import pandas as pd
from scipy.special import expit

from coreg_dask.runs.handle import open_run
from coreg_dask.runs.result import Overview, Result
from coreg_dask.runs.scoring import Note, Scores, score_study
from coreg_dask.runs.storage import load_finished
from coreg_dask.store.addresses import Address
from coreg_dask.store.run import RunStore
from coreg_dask.store.study import Study, open_study


def predict(
    run: Address,
    study: Study | Address,
    *,
    allow_missing: bool = False,
    trust_scale: bool = False,
    note: Callable[[str], object] = warn,
) -> pd.DataFrame:
    """Apply a finished run's fit to the subjects of a study.

    Features are matched by name, voxels by their place in space, and SNPs by name or place and by their alleles. Each
    subject is predicted from the views that they have.

    Parameters
    ----------
    run : path or URL
        The run's folder.
    study : Study, path or URL
        The new subjects, with views of the same names as the run's.
    allow_missing : bool
        Go on even if the study lacks features that carry much of the fit. They then count for nothing.
    trust_scale : bool
        Go on even if a view seems to be on another scale than in the run.
    note : callable
        It is told of anything that was not straightforward.

    Returns
    -------
    DataFrame
        Each subject's `prediction` and each view's score; under the logistic loss, `log_odds` too. For three or more
        classes, `prediction` is the class, and each has its `probability_<level>`. For several traits, each column's
        name ends with its trait.
    """
    return Predictions.of(run, study, note, allow_missing=allow_missing, trust_scale=trust_scale).table


@dataclass(frozen=True, eq=False)
class Predictions:
    fitted: Result | Overview
    study: Study
    scores: dict[str, Scores]
    """For each of the run's outcomes."""

    @classmethod
    def of(cls, run: Address, study: Study | Address, note: Note, **leave: bool) -> Predictions:
        fitted = load_finished(RunStore(open_run(run).store))
        study, once = study if isinstance(study, Study) else open_study(study), cache(lambda text: note(text))
        return cls(
            fitted, study, {name: score_study(each, study, once, **leave) for name, each in results_of(fitted).items()}
        )

    @cached_property
    def probabilities(self) -> np.ndarray | None:
        """(subjects, levels) for three or more classes, with NaN for a subject who has no prediction."""
        if not isinstance(self.fitted, Overview) or not self.fitted.classes:
            return None
        predictions = np.column_stack([each.prediction for each in self.scores.values()])
        has = np.all([~np.isnan(each.agreeing[:, 0].T) for each in self.scores.values()], axis=0)
        found, known = np.full(predictions.shape, np.nan), ~np.isnan(predictions).any(axis=1)
        tunings = [each.tuning for each in self.fitted.results.values()]
        for views in np.unique(has[known], axis=0):
            alike = known & (has == views).all(axis=1)
            found[alike] = self.fitted.classes.probabilities(tunings, predictions[alike], views)
        return found

    @property
    def table(self) -> pd.DataFrame:
        columns: dict[str, Any] = {}
        if (probabilities := self.probabilities) is not None:
            given = np.array(list(self.scores), object)[probabilities.argmax(axis=1)]
            columns["prediction"] = np.where(np.isnan(probabilities[:, 0]), np.array(None), given)
            columns |= {f"probability_{level}": each for level, each in zip(self.scores, probabilities.T, strict=True)}
        else:
            for name, result in results_of(self.fitted).items():
                suffix = f"_{name}" * isinstance(self.fitted, Overview)
                columns |= {column + suffix: values for column, values in _columns(result, self.scores[name]).items()}
        return pd.DataFrame(columns, self.study.present.index.rename("subject"))


def results_of(fitted: Result | Overview) -> dict[str, Result]:
    return fitted.results if isinstance(fitted, Overview) else {fitted.settings.outcome or "": fitted}


def _columns(result: Result, scores: Scores) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    if result.model.logistic and result.tuning.predicts:
        columns = {"prediction": expit(scores.prediction), "log_odds": scores.prediction}
    elif result.tuning.predicts:
        columns = {"prediction": scores.prediction}
    for view, components in zip(result.metas, scores.agreeing, strict=True):
        columns |= {f"score_{view}{f'_{k + 1}' if k else ''}": values for k, values in enumerate(components)}
    return columns
