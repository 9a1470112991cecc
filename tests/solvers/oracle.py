"""The definitions, written densely and slowly, with none of the solvers' code."""

import numpy as np
from scipy.optimize import lsq_linear, minimize
from scipy.sparse.linalg import eigsh
from scipy.special import expit
from sklearn.base import clone


def standardise(values, covariates=None):
    design = np.column_stack([np.ones(len(values)), *([] if covariates is None else [covariates])])
    values = np.asarray(values, float)
    values = values - values.mean(axis=0)
    left = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
    scale = np.sqrt(np.mean(left**2, axis=0))
    return left / np.where(scale > 1e-7 * np.abs(values).max(axis=0), scale, np.inf)


def planted(seed, subjects=60, widths=(30, 20), strength=1.0):
    """Views whose first columns share a trait with the outcome. The second view holds calls."""
    rng = np.random.default_rng(seed)
    trait = rng.standard_normal(subjects)
    views = [rng.standard_normal((subjects, width)) for width in widths]
    for view in views:
        view[:, 1:] += 0.7 * view[:, :-1]
        view[:, :4] += strength * trait[:, None]
    views[1:2] = [np.digitize(view, [0, 1.2]).astype(np.int8) for view in views[1:2]]
    return views, trait + 0.7 * rng.standard_normal(subjects)


def targets(model, views):
    """The t_q. Where theta is 0, only the fit knows the last value."""
    scores = [view @ theta for view, theta in zip(views, model.theta_, strict=True)]
    return [s / np.sqrt(np.mean(s**2)) if s.any() else kept for s, kept in zip(scores, model.targets_, strict=True)]


def optimality(model, views, y, covariates=None):
    views, y, n = [standardise(view, covariates) for view in views], standardise(y, covariates), len(y)
    aims, worst = targets(model, views), 0.0
    for m, (view, lam) in enumerate(zip(views, np.broadcast_to(model.lam, len(views)), strict=True)):
        b = np.array([model.alpha_[m], model.theta_[m]])
        others = sum((aim - view @ b[1] for q, aim in enumerate(aims) if q != m), np.zeros(n))
        g = np.array([(1 - model.gamma) * (y - view @ b[0]), model.gamma * others]) @ view / n
        size = np.hypot(*b)
        active = np.hypot(*(g - lam * b / np.where(size > 0, size, 1)))
        worst = max(worst, np.where(size > 0, active, np.hypot(*g) - lam).max() / lam)
    return worst


def sparse_cca(views, lam, components):
    """Builds the matrix of all the views' cross-covariances, with zeros where a view meets itself."""
    joined, owner = (
        np.hstack([standardise(view) for view in views]),
        np.repeat(range(len(views)), [view.shape[1] for view in views]),
    )
    cross, found = joined.T @ joined / len(joined) * (owner[:, None] != owner), []

    def step(weights, penalty):
        weights = weights / np.linalg.norm(weights)
        weights = np.sign(weights) * np.maximum(np.abs(weights) - penalty / 2, 0)
        return weights / np.linalg.norm(weights)

    for _ in range(components):
        weights = eigsh(cross, 1, which="LA", v0=np.ones(len(cross)))[1][:, 0]
        for _ in range(1000):
            last = weights.copy()
            for m, penalty in enumerate(lam):
                weights[owner == m] = step(cross[owner == m] @ weights, penalty)
            if np.abs(weights - last).max() < 1e-10:
                break
        apart = weights[:, None] * (owner[:, None] == range(len(views)))
        cross = cross - apart @ (apart.T @ cross @ apart) @ apart.T
        found.append(weights)
    return [np.transpose(found)[owner == m] for m in range(len(views))]


def view_parts(fitted, views, covariates=None):
    """An estimator's prediction from the covariates alone, and what each view adds, on the scale of log-odds if any."""
    own, found = fitted._view_weights, []
    for fitted._view_weights in np.eye(1 + len(views), len(views), -1):
        found.append(getattr(fitted, "decision_function", fitted.predict)(views, covariates))
    fitted._view_weights = own
    return found[0], np.transpose(found[1:] - found[0])


def best_weights(baseline, parts, y, logistic=False):
    """By scipy's bounded solvers."""
    if not logistic:
        return lsq_linear(parts, y - baseline, (0, 2), method="bvls").x

    def loss(weights):
        odds = baseline + parts @ weights
        return np.sum(np.logaddexp(0, odds) - y * odds), parts.T @ (expit(odds) - y)

    return minimize(loss, np.ones(parts.shape[1]), jac=True, bounds=[(0, 2)] * parts.shape[1], tol=1e-14).x


def weighted_by_other_folds(fold, baseline, parts, y, logistic=False):
    weights = np.array(
        [best_weights(baseline[fold != k], parts[fold != k], y[fold != k], logistic) for k in range(fold.max() + 1)]
    )
    return baseline + (parts * weights[fold]).sum(axis=1)


def held_out_parts(model, views, y, covariates, fold):
    """`view_parts` and the views' scores for each subject, from the fit to the other folds. Fold -1 is left out."""
    found = np.zeros((len(y), 1 + 2 * len(views)))
    for k in range(fold.max() + 1):
        train, test = (
            [None if each is None else each[rows] for each in (*views, covariates)]
            for rows in ((fold >= 0) & (fold != k), fold == k)
        )
        fitted = clone(model).fit(train[:-1], y[(fold >= 0) & (fold != k)], train[-1])
        found[fold == k] = np.column_stack(
            [*view_parts(fitted, test[:-1], test[-1]), *fitted.transform(test[:-1], test[-1])]
        )
    found = found[fold >= 0]
    return found[:, 0], found[:, 1 : 1 + len(views)], found[:, 1 + len(views) :]
