import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

import coreg_dask as cd
from tests.solvers.oracle import optimality, planted, standardise, targets

WIDE = 3000, 1500  # too wide to be taken whole, so these fits scan
pytestmark = pytest.mark.filterwarnings("ignore:lam .* leaves view")


@pytest.mark.parametrize(("gamma", "widths"), [(0.25, (30, 20)), (0.5, (80, 20)), (0.9, (30, 20, 10)), (1.0, (30, 20))])
def test_each_turn_agrees_with_cvxpy(gamma, widths):
    views, y = planted(0, widths=widths)
    covariates = np.random.default_rng(1).standard_normal((len(y), 2))
    model = cd.MTCoReg(gamma, 0.08, tol=1e-8).fit(views, y, covariates)
    views, y = [standardise(view, covariates) for view in views], standardise(y, covariates)
    aims = targets(model, views)
    for m, view in enumerate(views):
        b = cp.Variable((view.shape[1], 2))
        loss = (1 - gamma) * cp.sum_squares(y - view @ b[:, 0])
        loss += gamma * sum(cp.sum_squares(aim - view @ b[:, 1]) for q, aim in enumerate(aims) if q != m)
        cp.Problem(cp.Minimize(loss / (2 * len(y)) + 0.08 * cp.sum(cp.norm(b, axis=1)))).solve(cp.CLARABEL)
        assert np.abs(model.theta_[m]).max() > 0.05
        np.testing.assert_allclose(np.column_stack([model.alpha_[m], model.theta_[m]]), b.value, atol=2e-4)


@pytest.mark.parametrize("gamma", [0.0, 0.4])
def test_the_logistic_turn_agrees_with_cvxpy(gamma):
    views, y = planted(2, subjects=90)
    covariates, labels = np.random.default_rng(1).standard_normal((len(y), 2)) + y[:, None] / 3, (y > 0.4).astype(int)
    model = cd.MTCoReg(gamma, 0.03, loss="logistic", tol=1e-8).fit(views, labels, covariates)
    scaled, odds = [standardise(view, covariates) for view in views], []
    aims = targets(model, scaled)
    for m, view in enumerate(scaled):
        b, free = cp.Variable((view.shape[1], 2)), cp.Variable(3)
        eta = view @ b[:, 0] + free[0] + covariates @ free[1:]
        loss = (1 - gamma) * cp.sum(cp.logistic(eta) - cp.multiply(labels, eta))
        loss += gamma / 2 * cp.sum_squares(aims[1 - m] - view @ b[:, 1])
        cp.Problem(cp.Minimize(loss / len(y) + 0.03 * cp.sum(cp.norm(b, axis=1)))).solve(cp.CLARABEL)
        assert np.abs(model.alpha_[m]).max() > 0.1
        np.testing.assert_allclose(np.column_stack([model.alpha_[m], model.theta_[m]]), b.value, atol=1e-3)
        odds.append(eta.value)
    expected = 1 / (1 + np.exp(-np.mean(odds, axis=0)))
    np.testing.assert_allclose(model.predict_proba(views, covariates)[:, 1], expected, atol=1e-3)


@pytest.mark.parametrize("widths", [(30,), (30, 20), WIDE])
def test_gamma_zero_is_scikit_learns_lasso(widths):
    views, y = planted(3, subjects=80, widths=widths)
    model = cd.MTCoReg(0, 0.12, tol=1e-8).fit(views, y)
    peers = [Lasso(0.12, tol=1e-12, max_iter=100_000).fit(standardise(view), standardise(y)) for view in views]
    for alpha, theta, peer in zip(model.alpha_, model.theta_, peers, strict=True):
        assert alpha.any() and not theta.any()
        np.testing.assert_allclose(alpha, peer.coef_, atol=1e-6)
    mean = np.mean([peer.predict(standardise(view)) for peer, view in zip(peers, views, strict=True)], axis=0)
    np.testing.assert_allclose(model.predict(views), y.mean() + y.std() * mean, atol=1e-5)


@pytest.mark.parametrize(("gamma", "widths"), [(0.3, (30, 20)), (0.8, (30, 20, 10)), (0.5, WIDE)])
def test_coreg_is_a_lasso_on_the_augmented_matrix(gamma, widths):
    views, y = planted(4, widths=widths)
    model, n, count = cd.CoReg(gamma, 0.08, tol=1e-8).fit(views, y), len(y), len(views)
    unit = np.eye(count)
    mixes = [np.sqrt(1 - gamma) * row for row in unit]
    mixes += [np.sqrt(gamma) * (unit[m] - unit[q]) for m in range(count) for q in range(m)]
    matrix = np.block([[weight * standardise(view) for weight, view in zip(mix, views, strict=True)] for mix in mixes])
    target = np.pad(np.tile(np.sqrt(1 - gamma) * standardise(y), count), (0, len(matrix) - count * n))
    peer = Lasso(0.08 / len(mixes), fit_intercept=False, tol=1e-12, max_iter=100_000).fit(matrix, target)
    assert all(alpha.any() for alpha in model.alpha_)
    np.testing.assert_allclose(np.concatenate(model.alpha_), peer.coef_, atol=1e-5)
    np.testing.assert_array_equal(np.concatenate(model.alpha_), np.concatenate(model.theta_))


def test_coreg_at_gamma_one_is_mtcoreg():
    views, y = planted(4)
    first, second = (model(1.0, 0.2).fit(views, y) for model in (cd.CoReg, cd.MTCoReg))
    assert first.theta_[0].any()
    np.testing.assert_array_equal(first.theta_[0], second.theta_[0])


@given(
    seed=st.integers(0, 10_000),
    gamma=st.sampled_from([0.0, 0.25, 0.5, 0.9, 0.99, 1.0]),
    lam=st.sampled_from([0.1, 0.2, 0.4]),
    strength=st.sampled_from([0.0, 1.0]),
    init=st.sampled_from(["outcome", "ridge"]),
    covariates=st.integers(0, 3),
)
def test_the_certificate_covers_every_feature(seed, gamma, lam, strength, init, covariates):
    views, y = planted(seed, subjects=50, widths=WIDE, strength=strength)
    covariates = views[0][:, -1:] / 2 + np.random.default_rng(seed).standard_normal((50, covariates))
    model = cd.MTCoReg(gamma, lam, init=init).fit(views, y, covariates)
    assert model.converged_
    assert optimality(model, views, y, covariates) == pytest.approx(model.optimality_, abs=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columns_far_from_zero_or_almost_explained_are_still_scanned_truly(dtype):
    views, y = planted(5, widths=WIDE)
    rng = np.random.default_rng(0)
    site = rng.standard_normal((len(y), 1))
    views[0][:, :2] += 300 * site
    views[0][:, 2:4] += 1e4
    views[0][:, 10], views[0][:, 11] = 7.0, 3 * site[:, 0]
    views[0] = (views[0] * 10.0 ** rng.integers(-25, 25, WIDE[0])).astype(dtype)
    model = cd.MTCoReg(0.5, 0.1).fit(views, y, site)
    assert model.alpha_[0][:4].any() and not model.alpha_[0][10:12].any()
    assert optimality(model, views, y, site) <= 1e-4


def test_a_fit_that_runs_out_of_sweeps_says_how_far_it_got():
    views, y = planted(6, widths=WIDE)
    with pytest.warns(ConvergenceWarning):
        model = cd.MTCoReg(0.5, 0.02, max_iter=3).fit(views, y)
    assert not model.converged_
    assert model.optimality_ == pytest.approx(optimality(model, views, y))


@pytest.mark.parametrize("copies", [2, 1400])
def test_identical_columns_share_their_coefficient(copies):
    views, y = planted(7, widths=WIDE)
    alone = cd.MTCoReg(0.5, 0.15, tol=1e-7).fit([views[0], views[1][:, :100]], y)
    best = np.abs(alone.alpha_[1]).argmax()
    signs = np.resize([1, -1], copies)
    twins = (1 + signs * (views[1][:, [best]] - 1)).astype(np.int8)
    model = cd.MTCoReg(0.5, 0.15, tol=1e-7).fit([views[0], np.hstack([twins, views[1][:, :100]])], y)
    for part, whole in ((model.alpha_, alone.alpha_), (model.theta_, alone.theta_)):
        np.testing.assert_allclose(part[1][:copies], signs * whole[1][best] / (copies + 1), rtol=1e-4)


@pytest.mark.parametrize("widths", [WIDE, (40, 40, 40)])
def test_the_order_of_the_views_does_not_matter(widths):
    views, y = planted(8, widths=widths, strength=0.3)
    lam = tuple(np.linspace(0.15, 0.2, len(views)))
    forward, backward = cd.MTCoReg(0.9, lam).fit(views, y), cd.MTCoReg(0.9, lam[::-1]).fit(views[::-1], y)
    assert forward.theta_[0].any()
    np.testing.assert_array_equal(np.concatenate(forward.theta_), np.concatenate(backward.theta_[::-1]))


def test_an_empty_view_does_not_empty_the_others():
    views, y = planted(9)
    with pytest.warns(UserWarning, match="view 1"):
        model = cd.MTCoReg(0.5, (0.1, 5.0)).fit(views, y)
    assert model.converged_ and model.theta_[0].any() and not model.theta_[1].any()


def test_missing_values_take_their_features_mean():
    views, y = planted(10, widths=WIDE)
    gaps = [np.random.default_rng(0).random(view.shape) < 0.05 for view in views]
    holed = [np.where(gap, np.nan, view) for gap, view in zip(gaps, views, strict=True)]
    filled = [np.where(gap, np.nanmean(view, axis=0), view) for gap, view in zip(gaps, holed, strict=True)]
    model = cd.MTCoReg(0.5, 0.15).fit([holed[0], np.where(gaps[1], -127, views[1]).astype(np.int8)], y)
    assert model.theta_[1].any() and optimality(model, filled, y) <= 1e-4


@pytest.mark.parametrize("gamma", [0.0, 0.25, 0.9])
def test_strongly_correlated_real_features_converge(data, gamma):
    def read(name):
        return pd.read_csv(data / "breast_tcga" / f"train_{name}.csv", index_col=0).to_numpy()

    views, y = [read(name) for name in ("mrna", "mirna", "protein")], 1.0 * (read("subtype")[:, 0] == "Basal")
    for lam in (0.07, 0.01):
        model = cd.MTCoReg(gamma, lam).fit(views, y)
        assert optimality(model, views, y) <= 1e-4


def test_of_two_mirror_images_a_fit_takes_the_one_that_rises_with_the_outcome(data):
    views = [pd.read_csv(data / "nutrimouse" / f"{name}.csv", index_col=0).to_numpy() for name in ("gene", "lipid")]
    for seed in range(40):
        y = np.random.default_rng(seed).standard_normal(40)
        model = cd.MTCoReg(0.75, 0.15).fit(views, y)
        assert model.targets_.sum(axis=0) @ y >= 0 and optimality(model, views, y) <= 1e-4
