"""The definitions, written densely and slowly, with none of the solvers' code."""

import numpy as np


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


def sparse_cca(first, second, lam, components):
    cross, found = standardise(first).T @ standardise(second) / len(first), []

    def step(weights, penalty):
        weights = weights / np.linalg.norm(weights)
        weights = np.sign(weights) * np.maximum(np.abs(weights) - penalty / 2, 0)
        return weights / np.linalg.norm(weights)

    for _ in range(components):
        left, _, right = np.linalg.svd(cross, full_matrices=False)
        u, v = left[:, 0], right[0]
        for _ in range(1000):
            last, u = u, step(cross @ v, lam[0])
            v = step(cross.T @ u, lam[1])
            if np.abs(u - last).max() < 1e-10:
                break
        cross = cross - (u @ cross @ v) * np.outer(u, v)
        found.append((u, v))
    return [np.column_stack(side) for side in zip(*found, strict=True)]
