"""Applying a finished run's fit to another study."""

from collections.abc import Callable
from warnings import warn

import numpy as np
import pandas as pd
from scipy.special import expit

from coreg_dask.runs.handle import open_run
from coreg_dask.runs.result import Result
from coreg_dask.runs.scoring import Scores, score_study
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
        Each subject's `prediction` and each view's score; under the logistic loss, `log_odds` too.
    """
    result, study = (
        load_finished(RunStore(open_run(run).store)),
        study if isinstance(study, Study) else open_study(study),
    )
    return prediction_table(
        result, study, score_study(result, study, note, allow_missing=allow_missing, trust_scale=trust_scale)
    )


def prediction_table(result: Result, study: Study, scores: Scores) -> pd.DataFrame:
    columns: dict[str, np.ndarray] = {}
    if result.model.logistic and result.tuning.predicts:
        columns = {"prediction": expit(scores.prediction), "log_odds": scores.prediction}
    elif result.tuning.predicts:
        columns = {"prediction": scores.prediction}
    for view, components in zip(result.metas, scores.agreeing, strict=True):
        columns |= {f"score_{view}{f'_{k + 1}' if k else ''}": values for k, values in enumerate(components)}
    return pd.DataFrame(columns, study.present.index.rename("subject"))
