"""How much each view counts in a prediction, as fitted to the views' held-out predictions."""

import numpy as np

from coreg_dask.solvers.compiled import kernel

# A weight above 1 makes up for the lasso's shrinkage. With no limit, a fit that is all but empty would be blown up.
_HEAVIEST = 2.0


@kernel
def view_weights(parts: np.ndarray, baseline: np.ndarray, outcome: np.ndarray, logistic: bool) -> np.ndarray:
    """Return the weights, from 0 to 2, with which the (subjects, views) `parts` best add to the `baseline`."""
    views = parts.shape[1]
    weights = np.zeros(views)
    for _ in range(25 if logistic else 1):  # Newton's steps, each a bounded least-squares problem
        gram, gradient, before = np.zeros((views, views)), np.zeros(views), weights.copy()
        for i in range(len(outcome)):
            fitted, curvature = baseline[i], 1.0
            for m in range(views):
                fitted += weights[m] * parts[i, m]
            if logistic:
                fitted = 1 / (1 + np.exp(-fitted))
                curvature = fitted * (1 - fitted)
            for m in range(views):
                gradient[m] += parts[i, m] * (outcome[i] - fitted)
                for q in range(views):
                    gram[m, q] += curvature * parts[i, m] * parts[i, q]
        for _ in range(10_000):
            moved = 0.0
            for m in range(views):
                if gram[m, m] > 0:
                    step = min(max(weights[m] + gradient[m] / gram[m, m], 0.0), _HEAVIEST) - weights[m]
                    weights[m], moved = weights[m] + step, max(moved, abs(step))
                    gradient -= step * gram[m]
            if moved < 1e-11:
                break
        if np.abs(weights - before).max() < 1e-9:
            break
    return weights
