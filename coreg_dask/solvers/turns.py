"""The views' turns on their candidates, in compiled code. Arrays lead with the view.

`check` works on all candidates in float64, and alone decides when a fit is done. Between checks, coordinate descent
runs on a working set. Its products are float32, which halves its memory traffic, but they are products of changes
since the last check, so their rounding shrinks with the changes and puts no floor under the optimality.
"""

from typing import NamedTuple

import numpy as np

from coreg_dask.solvers.compiled import kernel
from coreg_dask.solvers.memory import Buffers

TIE = 1 - 1e-12
"""Two standardised columns whose product is this close to 1 or -1 are the same column."""

# These decide which steps a fit takes. They are constants, so that its result is the same in any batch on any machine.
_ADMIT, _GROWTH = 16, 0.5  # a working set takes this many violators at a time, or this share of its selected features
_NEAR = 0.1  # and those whose slack is less than this share of the optimality, which tend to enter next
_LAG = 0.3  # momentum after k sweeps is k/(k + this). Nesterov's slower rise takes half as many sweeps again
_INNER = 0.2  # turns on a working set cut the optimality to this share before all candidates are checked again
_FLARE, _DAMPING = 4.0, 0.9  # when a sweep's squared move grows by the first, momentum's ceiling falls by the second
_ROWS_PER_PASS, _MOST_PASSES = 4, 32  # with many rows, a pass over the Gram matrix is cheap beside a turn's products
_PANEL = 64  # A Gram matrix is made so many columns at a time, which spares nearly half of it.
_LANES = 32  # float32 rows are padded to a multiple of this, so that their loops have no scalar tail


class Terms(NamedTuple):
    """The weights of a turn's squared errors, which is all that tells the models apart."""

    alpha_outcome: float
    theta_outcome: float
    theta_others: float
    alpha_curvature: float
    theta_curvature: float
    normalise: bool

    @property
    def start_residuals(self) -> tuple[float, float]:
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
    """The candidates, and the working set among them. A view has the first `sizes[m]` and `working[m]` of each."""

    columns: np.ndarray  # (views, room, rows), standardised
    features: np.ndarray  # (views, room), ascending
    coef: np.ndarray  # (views, 2, room)
    gradient: np.ndarray  # (views, 2, room), at the last check
    excess: np.ndarray  # (views, room): each candidate's term of the optimality, below 0 where it has slack
    sizes: np.ndarray
    working: np.ndarray
    members: np.ndarray  # (views, room): the working set's places among the candidates
    narrow: np.ndarray  # its columns in float32
    gram: np.ndarray  # (room, views, room): their products, laid out so that small working sets touch little memory

    @classmethod
    def empty(cls, sizes: list[int], rows: int, buffers: Buffers) -> Pool:
        views, room = len(sizes), _padded.py_func(max(sizes))
        return cls(
            columns=buffers.empty("columns", (views, room, rows)),
            features=np.zeros((views, room), np.int64),
            coef=np.zeros((views, 2, room)),
            gradient=np.empty((views, 2, room)),
            excess=np.empty((views, room)),
            sizes=np.array(sizes),
            working=np.zeros(views, np.int64),
            members=np.empty((views, room), np.int64),
            narrow=buffers.empty("narrow", (views, room, _padded.py_func(rows)), np.float32),
            gram=buffers.empty("gram", (room, views, room), np.float32),
        )


@kernel
def descend(
    pool: Pool, state: State, terms: Terms, logistic: Logistic | None, tol: float, limit: int, known: float
) -> tuple[float, int]:
    """Take turns until the candidates' optimality is `tol`, or for `limit` sweeps. Return it, and the sweeps.

    The optimality is `known` if the pool has not changed since it was last checked, and is otherwise given as -1.
    """
    sweeps, alone = 0, logistic is None and terms.theta_curvature == 0
    while True:
        optimality = known if known >= 0 and not sweeps else _check(pool, state, terms, logistic)
        if optimality <= tol or sweeps >= limit:
            return optimality, sweeps
        for m in range(len(pool.sizes)):
            _admit(pool, m, -_NEAR * min(optimality, 0.3))
        goal, taken = max(0.8 * tol, _INNER * optimality), 1
        if alone:
            for m in range(len(pool.sizes)):
                taken = max(taken, _lasso(pool, m, state.lam[m], goal, limit - sweeps))
        else:
            taken = _take_turns(pool, state, terms, logistic, goal, limit - sweeps)
        sweeps += taken


@kernel
def _check(pool: Pool, state: State, terms: Terms, logistic: Logistic | None) -> float:
    """Recompute the state from the coefficients, and return the optimality among the candidates."""
    for m, size in enumerate(pool.sizes):
        state.scores[m] = 0.0
        _add_columns(pool.columns[m, :size], pool.coef[m], state.scores[m])
        _aim(pool.coef[m, 1, :size], state.scores[m, 1], terms.normalise, state.targets[m])
    worst = 0.0
    for m, size in enumerate(pool.sizes):
        gradient, coef, excess, lam = pool.gradient[m], pool.coef[m], pool.excess[m], state.lam[m]
        _residuals(m, state, terms, logistic, state.residuals[m])
        gradients(pool.columns[m, :size], state.residuals[m], gradient)
        for j in range(size):
            excess[j] = _excess(gradient[0, j], gradient[1, j], coef[0, j], coef[1, j], lam)
            worst = max(worst, excess[j])
    return worst


@kernel
def _admit(pool: Pool, m: int, least: float) -> None:
    """Add to the working set whatever has a coefficient, then the worst violators, and extend its Gram matrix."""
    columns, coef, members, narrow, gram = pool.columns[m], pool.coef[m], pool.members[m], pool.narrow[m], pool.gram
    start = stop = pool.working[m]
    claim, held = pool.excess[m, : pool.sizes[m]].copy(), 0
    for j in range(len(claim)):
        if coef[0, j] != 0 or coef[1, j] != 0:
            claim[j], held = np.inf, held + 1
    for j in members[:start]:
        claim[j] = -np.inf
    waiting, most = np.empty(len(claim), np.int64), max(_ADMIT, int(held * _GROWTH))
    count = 0
    for j in range(len(claim)):
        if claim[j] == np.inf:
            members[stop], stop = j, stop + 1
        elif claim[j] > least:
            waiting[count], count = j, count + 1
    for _ in range(min(most, count)):
        best = waiting[0]
        for j in waiting[:count]:
            best = j if claim[j] > claim[best] else best
        members[stop], stop, claim[best] = best, stop + 1, -np.inf
    if stop == start:
        return
    for j in range(start, stop):
        column, copy = columns[members[j]], narrow[j]
        for i in range(len(column)):
            copy[i] = column[i]
        copy[len(column) :] = 0
    for low in range(start, stop, _PANEL):
        high = min(low + _PANEL, stop)
        products = np.dot(narrow[:high], narrow[low:high].T)
        for i in range(high):
            for j in range(high - low):
                gram[i, m, low + j] = products[i, j]
        for j in range(high - low):
            for i in range(low):
                gram[low + j, m, i] = products[i, j]
    for i in range(stop):
        gram[i, m, stop : _padded(stop)] = 0
    pool.working[m] = stop


@kernel
def _take_turns(pool: Pool, state: State, terms: Terms, logistic: Logistic | None, tol: float, limit: int) -> int:
    """Sweep over the views until the working sets' optimality is `tol`, and count the sweeps.

    Sweeps are extrapolated with momentum, restarted whenever a sweep moves against it. Unlike Anderson's
    method, that is not drawn to fixed points that plain turns would leave.
    """
    working, scores, rows = pool.working, state.scores, len(state.outcome)
    views, width = len(working), 0
    for size in working:
        width = max(width, _padded(size))
    coefs, checked = np.zeros((views, 2, width)), np.zeros((views, 2, width))
    for m, size in enumerate(working):
        for j, place in enumerate(pool.members[m, :size]):
            for part in range(2):
                coefs[m, part, j], checked[m, part, j] = pool.coef[m, part, place], pool.gradient[m, part, place]
    last_coefs, last_scores = coefs.copy(), scores.copy()
    residuals, gradient = np.empty((2, rows)), np.empty((2, width))
    by_row, by_feature = np.zeros((2, pool.narrow.shape[2]), np.float32), np.empty((2, width), np.float32)
    run, ceiling, least = 0, 1.0, np.inf
    for sweep in range(1, limit + 1):
        worst = agreement = moved = 0.0
        for m, size in enumerate(working):
            columns, coef, last, lam = pool.narrow[m, :size], coefs[m], last_coefs[m], state.lam[m]
            _residuals(m, state, terms, logistic, residuals)
            then, score, before = state.residuals[m], scores[m], coef.copy()
            for part in range(2):
                for i in range(rows):
                    by_row[part, i] = residuals[part, i] - then[part, i]
            gradients(columns, by_row, by_feature)
            for j in range(size):
                gradient[0, j], gradient[1, j] = (
                    checked[m, 0, j] + by_feature[0, j],
                    checked[m, 1, j] + by_feature[1, j],
                )
                if worst <= tol:
                    worst = max(worst, _excess(gradient[0, j], gradient[1, j], coef[0, j], coef[1, j], lam))
            passes = max(1, min(rows // (_ROWS_PER_PASS * _padded(size + 1)), _MOST_PASSES))
            _update(pool.gram, m, size, passes, gradient, by_feature, coef, terms, lam)
            for part in range(2):
                for j in range(size):
                    change = by_feature[part, j] = coef[part, j] - before[part, j]
                    agreement += change * (coef[part, j] - last[part, j])
                    moved += change * change
            by_row[:] = 0
            _add_columns(columns, by_feature, by_row)
            for part in range(2):
                for i in range(rows):
                    score[part, i] += by_row[part, i]
            _aim(coef[1], score[1], terms.normalise, state.targets[m])
        if worst <= tol or sweep == limit:
            break
        run = run + 1 if agreement > 0 else 0
        if moved > _FLARE * least and run > 2:
            run, ceiling = 0, ceiling * _DAMPING
        least = moved if run == 0 else min(least, moved)
        momentum = min(run / (run + _LAG), ceiling)
        _extrapolate(coefs.ravel(), last_coefs.ravel(), momentum)
        _extrapolate(scores.ravel(), last_scores.ravel(), momentum)
        for m in range(views):
            _aim(coefs[m, 1], scores[m, 1], terms.normalise, state.targets[m])
    for m, size in enumerate(working):
        for j, place in enumerate(pool.members[m, :size]):
            pool.coef[m, 0, place], pool.coef[m, 1, place] = coefs[m, 0, j], coefs[m, 1, j]
    return sweep


@kernel
def _lasso(pool: Pool, m: int, lam: float, tol: float, limit: int) -> int:
    """Sweep one view's working set as `_take_turns` would. With no other view to answer, its Gram matrix is enough."""
    size, gram, places = pool.working[m], pool.gram, pool.members[m, : pool.working[m]]
    coef, gradient, shift = pool.coef[m, 0][places], pool.gradient[m, 0][places], np.empty(_padded(size), np.float32)
    last, last_gradient, run = coef.copy(), gradient.copy(), 0
    for sweep in range(1, limit + 1):
        worst, agreement, before, shift[:] = 0.0, 0.0, coef.copy(), 0
        for j in range(size):
            worst = max(worst, abs(gradient[j]) - lam if coef[j] == 0 else abs(gradient[j] - np.copysign(lam, coef[j])))
        for place in range(2 * size):
            at = np.uint64(min(place, 2 * size - 1 - place))
            aim = gradient[at] - shift[at] + coef[at]
            value = aim - np.copysign(lam, aim) if abs(aim) > lam else 0.0
            if value != coef[at]:
                change, coef[at] = np.float32(value - coef[at]), value
                for k in range(len(shift)):
                    shift[k] += change * gram[at, m, k]
        if worst <= tol * lam or sweep == limit:
            break
        for j in range(size):
            agreement += (coef[j] - before[j]) * (coef[j] - last[j])
            gradient[j] -= shift[j]
        run = run + 1 if agreement > 0 else 0
        _extrapolate(coef, last, run / (run + _LAG))
        _extrapolate(gradient, last_gradient, run / (run + _LAG))
    for j, place in enumerate(places):
        pool.coef[m, 0, place] = coef[j]
    return sweep


@kernel
def _extrapolate(values: np.ndarray, last: np.ndarray, momentum: float) -> None:
    for i in range(len(values)):
        values[i], last[i] = values[i] + momentum * (values[i] - last[i]), values[i]


@kernel
def _padded(size: int) -> int:
    return -(-size // _LANES) * _LANES


@kernel
def gradients(columns: np.ndarray, residuals: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(columns)):
        first = second = columns.dtype.type(0)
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
def _aim(theta: np.ndarray, score: np.ndarray, normalise: bool, target: np.ndarray) -> None:
    """Set a view's target from its score. While theta is 0, a normalised target keeps its last value."""
    factor = 1.0
    if normalise:
        length = weight = 0.0
        for j in range(len(theta)):
            weight += abs(theta[j])
        for i in range(len(score)):
            length += score[i] * score[i]
        if weight == 0 or length == 0:
            return
        factor = 1 / np.sqrt(length)
    for i in range(len(score)):
        target[i] = score[i] * factor


@kernel
def _residuals(m: int, state: State, terms: Terms, logistic: Logistic | None, out: np.ndarray) -> None:
    outcome, scores, targets = state.outcome, state.scores[m], state.targets
    for i in range(len(outcome)):
        out[0, i] = terms.alpha_outcome * (outcome[i] - scores[0, i])
        out[1, i] = terms.theta_outcome * outcome[i] - terms.theta_curvature * scores[1, i]
    for other in range(len(targets)):
        if other != m:
            for i in range(len(outcome)):
                out[1, i] += terms.theta_others * targets[other, i]
    if logistic is not None:
        fit_offset(logistic.labels, logistic.basis, scores[0], logistic.offsets[m], out[0])
        for i in range(len(outcome)):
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
def _update(
    gram: np.ndarray,
    m: int,
    size: int,
    passes: int,
    gradient: np.ndarray,
    shift: np.ndarray,
    coef: np.ndarray,
    terms: Terms,
    lam: float,
) -> None:
    """Update each (alpha_j, theta_j) forwards and then backwards. `shift` gathers what that does to the gradient.

    One direction alone spirals in on correlated columns, and momentum turns that spiral outwards.
    """
    shift[:] = 0
    s_alpha, s_theta, lanes = shift[0], shift[1], _padded(size)
    c_alpha, c_theta, place = terms.alpha_curvature, terms.theta_curvature, -1
    for _ in range(2 * size * passes):
        place = place + 1 if place + 1 < 2 * size else 0
        j = np.uint64(min(place, 2 * size - 1 - place))
        alpha, theta = coef[0, j], coef[1, j]
        u, v = gradient[0, j] + c_alpha * alpha - s_alpha[j], gradient[1, j] + c_theta * theta - s_theta[j]
        if u * u + v * v > lam * lam:
            coef[0, j], coef[1, j] = _shrink(u, v, c_alpha, c_theta, lam, alpha * alpha + theta * theta)
        elif alpha == 0 and theta == 0:
            continue
        else:
            coef[0, j] = coef[1, j] = 0.0
        d_alpha, d_theta = np.float32(c_alpha * (coef[0, j] - alpha)), np.float32(c_theta * (coef[1, j] - theta))
        for k in range(lanes):
            product = gram[j, m, k]
            s_alpha[k] += d_alpha * product
            s_theta[k] += d_theta * product


@kernel
def _shrink(u: float, v: float, c_alpha: float, c_theta: float, lam: float, guess: float) -> tuple[float, float]:
    """Minimise (c_alpha a^2 + c_theta t^2)/2 - u a - v t + lam |(a, t)|, by Newton's method on the norm."""
    length, steepest = np.sqrt(u * u + v * v), max(c_alpha, c_theta)
    if c_alpha == c_theta or c_alpha == 0 or c_theta == 0:
        factor = (length - lam) / (length * steepest)
        return u * factor, v * factor
    lowest = (length - lam) / steepest
    norm = max(np.sqrt(guess), lowest)
    for _ in range(50):
        over_alpha, over_theta = 1 / (c_alpha * norm + lam), 1 / (c_theta * norm + lam)
        a, t = (u * over_alpha) ** 2, (v * over_theta) ** 2
        step = (a + t) * (np.sqrt(a + t) - 1) / (a * c_alpha * over_alpha + t * c_theta * over_theta)
        norm = max(norm + step, lowest)
        if abs(step) <= 0.1 * norm:  # what is left is of the order of its square, and 0 at a fixed point
            break
    return u * norm / (c_alpha * norm + lam), v * norm / (c_theta * norm + lam)
