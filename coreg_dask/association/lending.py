"""What a view says of the outcome by itself, on held-out folds: the score that it lends to the other views' tests."""

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import deal_folds
from coreg_dask.resampling.jobs import Workspace
from coreg_dask.solvers.spectrum import leading_axes

_FOLDS = 10
_CUTS = np.array([1.0, 2.0, 3.0, 4.0])  # A feature's weight is what its z exceeds one of these by.
_DAMPED = 0, 8, 16  # So many of the view's leading components are damped to the size of the next.
_MOST_FEATURES = 6_000  # Broad components show as well in a sample of the features.


def held_out_score(workspace: Workspace, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Return each subject's score, free of the covariates, and the view's leading components, (components, subjects).

    A score is the sum of the features, each weighted by its soft-thresholded z in the other folds. That averages over a
    blob or a locus, where a lasso would pick one noisy member. Such a sum gathers the noise that all features share,
    so the leading components are damped in it. Several cuts and dampings are averaged, by how well each predicts.
    """
    assert design.outcome is not None
    (view,), rows = workspace.views, design.rows()
    fold = deal_folds(design, min(_FOLDS, int(design.families.max()) + 1))
    trained = np.zeros((fold.max() + 1, len(rows)))
    for number, vector in enumerate(trained):
        training = design.rows(fold != number)
        vector[training.index] = training.outcome(design.outcome)[0] * np.sqrt(len(rows))
    sums = np.zeros((len(_CUTS) * len(trained), len(rows)))
    for _, columns, _ in rows.chunks(view, np.arange(view.width)):
        workspace.check_cancelled()
        z = trained @ columns.T
        used = np.flatnonzero(np.abs(z).max(axis=0) > _CUTS[0])
        weights = np.sign(z[:, used]) * np.maximum(np.abs(z[:, used]) - _CUTS[:, None, None], 0)
        sums += weights.reshape(len(sums), -1) @ columns[used]
    sample = np.arange(0, view.width, -(-view.width // _MOST_FEATURES))
    axes, squares = leading_axes(view, rows, sample, max(_DAMPED) + 1)
    candidates = []
    for count in (each for each in _DAMPED if each < len(axes)):
        damped = sums - (sums @ axes[:count].T * (1 - squares[count] / squares[:count])) @ axes[:count]
        # A fold's scale comes from its held-out subjects alone, since the others' scores fit their own noise.
        own = damped.reshape(len(_CUTS), len(trained), -1)[:, fold, np.arange(len(rows))]
        for each in own:
            scale = np.sqrt(np.bincount(fold, each * each) / np.bincount(fold))
            candidates.append(rows.outcome(each / np.maximum(scale, 1e-12)[fold])[0])
    if not candidates:
        return np.zeros(len(rows)), axes
    fit = np.maximum(np.array(candidates) @ rows.outcome(design.outcome)[0], 0)
    evidence = -len(rows) / 4 * np.log(np.maximum(1 - fit**2, 1e-12))
    return rows.outcome(np.exp(evidence - evidence.max()) @ np.array(candidates))[0], axes
