"""The public solvers, each set up as an expert would, on one core.

This file runs as a script, in whichever environment has the solver (three need older libraries), and prints one line of
JSON: the seconds for one fit, and the worst optimality by the product's definition, measured outside the timer.
"""

import json
import sys
import time
import warnings
from importlib import import_module

import numpy as np

GOAL = 1e-4
MOST_SWEEPS = 60


def standardised(view, weights, dtype, copies):
    """The drawn rows, repeated if `copies`, and else once each and scaled by the root of their weight."""
    rows = np.arange(len(weights)).repeat(weights) if copies else np.flatnonzero(weights)
    share = (np.full(len(rows), 1 / len(rows)) if copies else weights[rows] / weights.sum()).astype(dtype)
    columns = np.atleast_2d(view.T).take(rows, axis=1).astype(dtype, copy=False)
    columns -= (columns @ share)[:, None]
    if not copies:
        columns *= np.sqrt(share * len(rows))
    squares = np.einsum("ij,ij->i", columns, columns) / len(rows)
    columns *= (1 / np.sqrt(np.where(squares > 1e-10, squares, np.inf)))[:, None]
    return columns.T


def solver(name, tasks, lam):
    """A function from X, Y and a tolerance to the (features, tasks) lasso solution; warm-started where it can be."""
    if name == "adelie":
        return _adelie(tasks, lam)
    kind = _library(name).MultiTaskLasso if tasks > 1 else _library(name).Lasso
    model = kind(alpha=lam, fit_intercept=False, warm_start=True)
    return lambda x, y, tol: model.set_params(tol=tol).fit(x, y if tasks > 1 else y[:, 0]).coef_.T.reshape(-1, tasks)


def _library(name):
    return import_module("sklearn.linear_model" if name == "scikit-learn" else name)


def _adelie(tasks, lam):
    import adelie

    def solve(x, y, tol):
        # Its loss is a mean over the tasks too.
        loss = adelie.glm.multigaussian(np.ascontiguousarray(y)) if tasks > 1 else adelie.glm.gaussian(y[:, 0].copy())
        options = {"intercept": False, "early_exit": False, "progress_bar": False, "tol": tol}
        state = adelie.grpnet(x, loss, lmda_path=[lam / tasks], penalty=np.ones(x.shape[1], x.dtype), **options)
        return state.betas[-1].toarray().reshape(-1, tasks)

    return solve


def optimality(x, y, b, lam, everywhere=True):
    active = np.flatnonzero(b.any(axis=1))
    residual = y - x[:, active].astype(float) @ b[active]
    direction = b[active] / np.linalg.norm(b[active], axis=1, keepdims=True)
    worst = np.linalg.norm(x[:, active].T @ residual / len(x) - lam * direction, axis=1).max(initial=0)
    if everywhere:
        worst = max(worst, np.linalg.norm(x.T @ residual.astype(x.dtype), axis=1).max() / len(x) - lam)
    return float(worst / lam)


def mtcoreg(name, views, y, lam, tol, loose=1):
    """At gamma 0.5 and with two views, a turn is a two-task lasso with penalty 2 lam.

    The first sweep's tolerance is `loose` times the last's, since early turns aim at targets that will move.
    """
    solvers, aims, b = [solver(name, 2, 2 * lam) for _ in views], [y, y], [None, None]

    def worst(everywhere):
        return max(optimality(views[m], np.hstack([y, aims[1 - m]]), b[m], 2 * lam, everywhere) for m in range(2))

    for sweep in range(MOST_SWEEPS):
        before, slack = np.hstack(aims), max(loose / 3**sweep, 1)
        for m in sorted(range(2), key=lambda m: -views[m].shape[1]):
            b[m] = solvers[m](views[m], np.hstack([y, aims[1 - m]]), tol * slack)
            if len(active := np.flatnonzero(b[m][:, 1])):
                score = views[m][:, active] @ b[m][active, 1:].astype(y.dtype)
                aims[m] = score / np.sqrt(np.mean(score**2))
        if worst(False) <= GOAL or (slack == 1 and np.abs(np.hstack(aims) - before).max() < GOAL * lam):
            break
    return lambda: worst(True)


def lasso(name, views, y, lam, tol):
    fits = [solver(name, 1, lam)(view, y, tol) for view in views]
    return lambda: max(optimality(view, y, b, lam) for view, b in zip(views, fits, strict=True))


def coreg(name, views, y, lam, tol):
    """The lasso on the augmented matrix, at gamma 0.5, whose blocks all have the weight root 1/2."""
    n, edge = len(y), views[0].shape[1]
    x = np.zeros((3 * n, edge + views[1].shape[1]), y.dtype, order="F")
    x[:n, :edge] = x[2 * n :, :edge] = views[0]
    x[n : 2 * n, edge:] = views[1]
    np.negative(views[1], out=x[2 * n :, edge:])
    target = np.vstack([y, y, 0 * y])
    b = solver(name, 1, 2 * lam / 3)(x, target, tol)
    return lambda: optimality(x, target, b, 2 * lam / 3)


def sparse_cca(name, views, y, lam, tol):
    """Here the second result is the count of features selected, which the product is then made to match."""
    from cca_zoo.sparse import ParkhomenkoCCA

    model = ParkhomenkoCCA(alpha=lam, tol=tol, random_state=0).fit(views)
    return lambda: [int(np.count_nonzero(weights)) for weights in model.weights_]


def lasso_tuning(name, views, y, lam, tol):
    """The CV classes fit an intercept in each fold, and keep the scale of all subjects, which saves them work."""
    for view in views:
        if name == "adelie":
            import adelie

            # It sets its own grid, from the lam that selects nothing down to the lowest of ours.
            ratio = min(lam) / (np.abs(view.T @ y).max() / len(y))
            options = {"min_ratio": ratio, "lmda_path_size": len(lam), "tol": tol, "progress_bar": False}
            adelie.cv_grpnet(view, adelie.glm.gaussian(y[:, 0].copy()), n_folds=10, seed=0, **options)
        elif name == "skglm":
            from skglm import GeneralizedLinearEstimatorCV, datafits, penalties, solvers

            parts = datafits.Quadratic(), penalties.L1(1.0), solvers.AndersonCD(tol=tol)
            GeneralizedLinearEstimatorCV(*parts, alphas=np.array(lam), cv=10).fit(view, y[:, 0])
        else:
            _library(name).LassoCV(alphas=np.array(lam), cv=10, tol=tol).fit(view, y[:, 0])
    return lambda: None


def main(file, draws, work, name, lam, tol, dtype="float32", copies=False, **options):
    with np.load(file) as stored:
        # The views come in the column-major layout that all of them want.
        views, y, draws = [stored["first"], stored["second"]], stored["y"], np.array(draws)

    def fit(views, weights):
        start = time.perf_counter()
        scaled = [standardised(values, weights, dtype, copies) for values in (*views, y)]
        ready = time.perf_counter()
        check = globals()[work](name, scaled[:2], scaled[2], lam, tol, **options)
        end = time.perf_counter()
        return end - start, end - ready, check()

    fit([view[:, :200] for view in views], draws[0])  # imports and compiles
    whole, solves, checks = zip(*(fit(views, weights) for weights in draws), strict=True)
    print(json.dumps({"seconds": np.mean(whole), "solves": np.mean(solves), "checks": checks}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(**json.loads(sys.argv[1]))
