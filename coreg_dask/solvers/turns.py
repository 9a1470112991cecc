"""The views' turns on their candidates: coordinate descent in float64, in compiled code.

Arrays lead with the view. Each view's working set is the first `working[m]` of its `sizes[m]` candidates.
"""

from typing import NamedTuple

import numpy as np

from coreg_dask.solvers.compiled import kernel

TIE = 1 - 1e-12
"""Two standardised columns whose product is this close to 1 or -1 are the same column."""

# Of coordinate descent in a turn, forwards and then backwards. One direction alone spirals in on correlated columns,
# and momentum turns that spiral outwards.
_PASSES = 2
_FLARE, _DAMPING = 4.0, 0.9  # when a sweep's squared move grows by the first, momentum's ceiling falls by the second


class Terms(NamedTuple):
    """The weights of a turn's squared errors, which is all that tells the models apart."""

    alpha_outcome: float
    theta_outcome: float
    theta_others: float
    alpha_curvature: float
    theta_curvature: float
    normalise: bool

    @property
    def pulls(self) -> tuple[float, float]:
        """The two residuals at the start, as multiples of the outcome."""
        return self.alpha_outcome, self.theta_outcome + self.theta_curvature * self.normalise


class State(NamedTuple):
    """What a fit carries from one set of candidates to the next, in the fit's space."""

    outcome: np.ndarray  # (rows,)
    scores: np.ndarray  # (views, 2, rows): X alpha and X theta
    targets: np.ndarray  # (views, rows): what the other views' theta aims at
    residuals: np.ndarray  # (views, 2, rows): their products with a column are its gradient
    lam: np.ndarray  # (views,)


class Logistic(NamedTuple):
    labels: np.ndarray  # (rows,), 0 or 1
    basis: np.ndarray  # (covariates + 1, rows); its first vector is the root of the rows' shares
    offsets: np.ndarray  # (views, covariates + 1): the unpenalised coefficients


class Pool(NamedTuple):
    """The candidates."""

    columns: np.ndarray  # (views, room, rows), standardised
    features: np.ndarray  # (views, room)
    coef: np.ndarray  # (views, 2, room)
    excess: np.ndarray  # (views, room): each candidate's term of the optimality, below 0 where it has slack
    sizes: np.ndarray
    working: np.ndarray


@kernel
def check(pool: Pool, state: State, terms: Terms, logistic: Logistic | None) -> float:
    """Recompute the state from the coefficients, and return the optimality among the candidates."""
    for m in range(len(pool.sizes)):
        state.scores[m] = 0.0
        _add_columns(pool.columns[m, : pool.sizes[m]], pool.coef[m], state.scores[m])
        _aim(m, pool, state, terms)
    worst = 0.0
    for m in range(len(pool.sizes)):
        _residuals(m, state, terms, logistic)
        size = pool.sizes[m]
        gradient = np.empty((2, size))
        gradients(pool.columns[m, :size], state.residuals[m], gradient)
        for j in range(size):
            pool.excess[m, j] = _excess(
                gradient[0, j], gradient[1, j], pool.coef[m, 0, j], pool.coef[m, 1, j], state.lam[m]
            )
            worst = max(worst, pool.excess[m, j])
    return worst


@kernel
def admit(pool: Pool, gram: np.ndarray, tol: float, most: np.ndarray) -> None:
    """Move into the working sets whatever has a coefficient, then the `most` worst violators, and extend `gram`."""
    for m in range(len(pool.sizes)):
        start = stop = pool.working[m]
        excess, features = pool.excess[m], pool.features[m]
        for j in range(start, pool.sizes[m]):
            if pool.coef[m, 0, j] != 0 or pool.coef[m, 1, j] != 0:
                _swap(pool, m, stop, j)
                stop += 1
        for _ in range(most[m]):
            best = -1
            highest = tol
            for j in range(stop, pool.sizes[m]):
                if excess[j] >= highest and (best < 0 or excess[j] > highest or features[j] < features[best]):
                    best, highest = j, excess[j]
            if best < 0:
                break
            _swap(pool, m, stop, best)
            stop += 1
        if stop > start:
            products = np.dot(pool.columns[m, start:stop], pool.columns[m, :stop].T)
            for i in range(start, stop):
                for j in range(i + 1):
                    gram[m, i, j] = gram[m, j, i] = products[i - start, j]
        pool.working[m] = stop


@kernel
def take_turns(
    pool: Pool, gram: np.ndarray, state: State, terms: Terms, logistic: Logistic | None, tol: float, limit: int
) -> int:
    """Sweep over the views until the working sets' optimality is `tol`, and count the sweeps.

    Sweeps are extrapolated with Nesterov's momentum, restarted whenever a sweep pulls against it. Unlike Anderson's
    method, that is not drawn to fixed points that plain turns would leave.
    """
    views, width = len(pool.sizes), gram.shape[1]
    last_coef, step_coef = np.zeros((views, 2, width)), np.zeros((views, 2, width))
    last_scores = state.scores.copy()
    change, gradient = np.empty((2, width)), np.empty((2, width))
    for m in range(views):
        for part in range(2):
            for j in range(pool.working[m]):
                last_coef[m, part, j] = pool.coef[m, part, j]
    run, ceiling, least = 0, 1.0, np.inf
    for sweep in range(1, limit + 1):
        worst = agreement = moved = 0.0
        for m in range(views):
            size, coef = pool.working[m], pool.coef[m]
            _residuals(m, state, terms, logistic)
            gradients(pool.columns[m, :size], state.residuals[m], gradient)
            for j in range(size):
                worst = max(worst, _excess(gradient[0, j], gradient[1, j], coef[0, j], coef[1, j], state.lam[m]))
                change[0, j], change[1, j] = -coef[0, j], -coef[1, j]
            for number in range(_PASSES):
                _descend(gram[m], size, number % 2 == 1, gradient, coef, terms.alpha_curvature, terms.theta_curvature, state.lam[m])
            for part in range(2):
                for j in range(size):
                    change[part, j] += coef[part, j]
                    step_coef[m, part, j] = coef[part, j] - last_coef[m, part, j]
                    last_coef[m, part, j] = coef[part, j]
                    agreement += change[part, j] * step_coef[m, part, j]
                    moved += change[part, j] ** 2
            _add_columns(pool.columns[m, :size], change, state.scores[m])
            _aim(m, pool, state, terms)
        if worst <= tol or sweep == limit:
            return sweep
        run = run + 1 if agreement > 0 else 0
        if moved > _FLARE * least and run > 2:
            run, ceiling = 0, ceiling * _DAMPING
        least = moved if run == 0 else min(least, moved)
        momentum = min(max(run - 1, 0) / (run + 2), ceiling)
        for m in range(views):
            for part in range(2):
                for j in range(pool.working[m]):
                    pool.coef[m, part, j] += momentum * step_coef[m, part, j]
                for i in range(len(state.outcome)):
                    step = state.scores[m, part, i] - last_scores[m, part, i]
                    last_scores[m, part, i] = state.scores[m, part, i]
                    state.scores[m, part, i] += momentum * step
            _aim(m, pool, state, terms)
    return 0


@kernel
def gradients(columns: np.ndarray, residuals: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(columns)):
        first = second = 0.0
        for i in range(columns.shape[1]):
            first += columns[j, i] * residuals[0, i]
            second += columns[j, i] * residuals[1, i]
        out[0, j], out[1, j] = first, second


@kernel
def _add_columns(columns: np.ndarray, coef: np.ndarray, scores: np.ndarray) -> None:
    for j in range(len(columns)):
        alpha, theta = coef[0, j], coef[1, j]
        if alpha != 0 or theta != 0:
            for i in range(columns.shape[1]):
                scores[0, i] += alpha * columns[j, i]
                scores[1, i] += theta * columns[j, i]


@kernel
def _excess(g_alpha: float, g_theta: float, alpha: float, theta: float, lam: float) -> float:
    size = np.sqrt(alpha * alpha + theta * theta)
    if size == 0:
        return np.sqrt(g_alpha * g_alpha + g_theta * g_theta) / lam - 1
    return np.sqrt((g_alpha - lam * alpha / size) ** 2 + (g_theta - lam * theta / size) ** 2) / lam


@kernel
def _aim(m: int, pool: Pool, state: State, terms: Terms) -> None:
    """Set view m's target from its score. While theta is 0, a normalised target keeps its last value."""
    score, factor = state.scores[m, 1], 1.0
    if terms.normalise:
        length = weight = 0.0
        for j in range(pool.sizes[m]):
            weight += abs(pool.coef[m, 1, j])
        for i in range(len(score)):
            length += score[i] * score[i]
        if weight == 0 or length == 0:
            return
        factor = 1 / np.sqrt(length)
    for i in range(len(score)):
        state.targets[m, i] = score[i] * factor


@kernel
def _residuals(m: int, state: State, terms: Terms, logistic: Logistic | None) -> None:
    scores, out = state.scores[m], state.residuals[m]
    for i in range(len(state.outcome)):
        out[0, i] = terms.alpha_outcome * (state.outcome[i] - scores[0, i])
        out[1, i] = terms.theta_outcome * state.outcome[i] - terms.theta_curvature * scores[1, i]
    for other in range(len(state.targets)):
        if other != m:
            for i in range(len(state.outcome)):
                out[1, i] += terms.theta_others * state.targets[other, i]
    if logistic is not None:
        fit_offset(logistic.labels, logistic.basis, scores[0], logistic.offsets[m], out[0])
        for i in range(len(state.outcome)):
            out[0, i] *= terms.alpha_outcome


@kernel
def fit_offset(
    labels: np.ndarray, basis: np.ndarray, score: np.ndarray, offset: np.ndarray, residual: np.ndarray
) -> None:
    """Fit the logistic intercept and covariates beside a fixed score, by damped Newton steps, and write y - p."""
    root, weighted = basis[0], np.empty_like(basis)
    for _ in range(200):
        odds = np.dot(offset, basis)
        for i in range(len(root)):
            chance = 1 / (1 + np.exp(-(odds[i] + score[i]) / root[i]))
            residual[i] = root[i] * (labels[i] - chance)
            for k in range(len(basis)):
                weighted[k, i] = basis[k, i] * (chance * (1 - chance) + 1e-12)
        gradient = np.dot(basis, residual)
        if np.dot(gradient, gradient) < 1e-18:
            return
        step = np.linalg.solve(np.dot(weighted, basis.T), gradient)
        moved, furthest = np.dot(step, basis), 1.0
        for i in range(len(root)):
            furthest = max(furthest, abs(moved[i]) / root[i])
        for k in range(len(offset)):
            offset[k] += step[k] * (1 + np.log(furthest)) / furthest


@kernel
def _descend(
    gram: np.ndarray, size: int, backwards: bool, gradient: np.ndarray, coef: np.ndarray, c_alpha: float, c_theta: float, lam: float
) -> None:
    """One pass of exact updates of (alpha_j, theta_j)."""
    g_alpha, g_theta = gradient[0], gradient[1]
    for place in range(size):
        j = size - 1 - place if backwards else place
        alpha, theta = coef[0, j], coef[1, j]
        u, v = g_alpha[j] + c_alpha * alpha, g_theta[j] + c_theta * theta
        if u * u + v * v > lam * lam:
            coef[0, j], coef[1, j] = _shrink(u, v, c_alpha, c_theta, lam, alpha * alpha + theta * theta)
        elif alpha == 0 and theta == 0:
            continue
        else:
            coef[0, j] = coef[1, j] = 0.0
        row, d_alpha, d_theta = gram[j], c_alpha * (coef[0, j] - alpha), c_theta * (coef[1, j] - theta)
        for k in range(size):
            g_alpha[k] -= d_alpha * row[k]
            g_theta[k] -= d_theta * row[k]


@kernel
def _shrink(u: float, v: float, c_alpha: float, c_theta: float, lam: float, guess: float) -> tuple[float, float]:
    """Minimise (c_alpha a^2 + c_theta t^2)/2 - u a - v t + lam |(a, t)|, by Newton's method on the norm."""
    pull, steepest = np.sqrt(u * u + v * v), max(c_alpha, c_theta)
    lowest = (pull - lam) / steepest
    if c_alpha == c_theta or c_alpha == 0 or c_theta == 0:
        return u * lowest / pull, v * lowest / pull
    norm = max(np.sqrt(guess), lowest)
    for _ in range(50):
        over_alpha, over_theta = 1 / (c_alpha * norm + lam), 1 / (c_theta * norm + lam)
        a, t = (u * over_alpha) ** 2, (v * over_theta) ** 2
        step = (a + t) * (np.sqrt(a + t) - 1) / (a * c_alpha * over_alpha + t * c_theta * over_theta)
        norm = max(norm + step, lowest)
        if abs(step) <= 1e-4 * norm:
            break
    return u * norm / (c_alpha * norm + lam), v * norm / (c_theta * norm + lam)


@kernel
def _swap(pool: Pool, m: int, a: int, b: int) -> None:
    columns, coef = pool.columns[m], pool.coef[m]
    for i in range(columns.shape[1]):
        columns[a, i], columns[b, i] = columns[b, i], columns[a, i]
    for part in range(2):
        coef[part, a], coef[part, b] = coef[part, b], coef[part, a]
    pool.features[m, a], pool.features[m, b] = pool.features[m, b], pool.features[m, a]
    pool.excess[m, a], pool.excess[m, b] = pool.excess[m, b], pool.excess[m, a]
