import numpy as np
import pandas as pd
import pytest
from scipy.linalg import eigh, subspace_angles

import coreg_dask as cd
from coreg_dask.solvers.canonical import leading_pairs
from tests.solvers.oracle import planted, sparse_cca, standardise


def assert_equal_up_to_sign(found, expected, atol):
    signs = np.sign((found[0] * expected[0]).sum(axis=0))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours * signs, theirs, atol=atol)


@pytest.mark.parametrize(
    ("widths", "lam"),
    [
        ((30, 20), (0.3, 0.25)),
        ((1500, 1100), (0.12, 0.1)),
        ((1500, 30), (0.02, 0)),
        ((1200, 30, 20), (0.1, 0.2, 0.2)),
        ((20, 30, 20, 25), (0.2,) * 4),
    ],
)
def test_sparse_cca_agrees_with_the_form_that_builds_k(widths, lam):
    views, _ = planted(0, subjects=80, widths=widths, strength=2)
    model = cd.SparseCCA(lam, components=2, tol=1e-7).fit(views)
    expected = sparse_cca(views, lam, 2)
    assert model.converged_ and 0 < np.count_nonzero(expected[0][:, 0]) < widths[0]
    assert_equal_up_to_sign(model.theta_, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("first", "second", "published"),
    [("mrna", "protein", 0.9031761), ("mrna", "mirna", 0.8456299), ("protein", "mirna", 0.7982008)],
)
def test_sparse_cca_with_no_penalty_gives_the_published_correlations(data, first, second, published):
    views = [pd.read_csv(data / "breast_tcga" / f"train_{name}.csv", index_col=0) for name in (first, second)]
    assert cd.SparseCCA(0).fit(views).score(views) == pytest.approx(published, abs=1e-6)


def test_a_penalty_that_selects_nothing_gives_zeros():
    views, _ = planted(1)
    with pytest.warns(UserWarning, match="no features"):
        model = cd.SparseCCA(2.0, components=2).fit(views)
    assert not np.vstack(model.theta_).any() and model.score(views) == 0


def test_ridge_cca_at_zero_is_classical_cca():
    views, _ = planted(2, subjects=100, widths=(8, 6))
    scores = cd.RidgeCCA(0, components=3).fit(views).transform(views)
    found = [np.corrcoef(scores[0][:, k], scores[1][:, k])[0, 1] for k in range(3)]
    np.testing.assert_allclose(found, np.cos(subspace_angles(*map(standardise, views)))[::-1][:3], atol=1e-9)


@pytest.mark.parametrize("dense_limit", [2500, 10])
def test_ridge_cca_solves_the_generalised_eigenproblem(dense_limit, monkeypatch):
    """With a low limit, it takes the iterative form that many subjects need."""
    monkeypatch.setattr("coreg_dask.solvers.canonical.DENSE_LIMIT", dense_limit)
    views, _ = planted(3, subjects=50, widths=(90, 70), strength=2)
    both = np.hstack([standardise(view) for view in views])
    covariance, owner = both.T @ both / 50, np.repeat([0, 1], [90, 70])
    same = owner[:, None] == owner
    vectors = eigh(covariance * ~same, covariance * same + np.diag(np.where(owner, 3.0, 2.0)))[1][:, :-3:-1]
    expected = [vectors[owner == m] / (both[:, owner == m] @ vectors[owner == m]).std(axis=0) for m in range(2)]
    assert_equal_up_to_sign(cd.RidgeCCA((2.0, 3.0), components=2).fit(views).theta_, expected, atol=1e-4)


def test_the_ridge_start_needs_no_outcome():
    views, _ = planted(4, subjects=120, strength=1.5)
    model = cd.MTCoReg(1.0, 0.3, init="ridge").fit(views)
    assert model.converged_ and not model.alpha_[0].any()
    assert all(np.abs(theta).argmax() < 4 for theta in model.theta_)


@pytest.mark.parametrize("widths", [(1200, 30, 20), (600, 12)])
def test_the_start_of_a_later_component_is_the_deflated_matrixs_leading_pair(widths, monkeypatch):
    values, lam = [], (0.1, 0.2, 0.2)[: len(widths)]

    def recorded(*arguments):
        pairs = yield from leading_pairs(*arguments)
        values.append(pairs.values[0])
        return pairs

    monkeypatch.setattr("coreg_dask.solvers.sparse_canonical.leading_pairs", recorded)
    for seed in range(3):
        views, _ = planted(seed, subjects=80, widths=widths, strength=2)
        first = np.vstack(cd.SparseCCA(lam, components=2, tol=1e-7).fit(views).theta_)[:, :1]
        joined, owner = np.hstack([standardise(view) for view in views]), np.repeat(range(len(widths)), widths)
        cross, apart = (
            joined.T @ joined / 80 * (owner[:, None] != owner),
            first * (owner[:, None] == range(len(widths))),
        )
        deflated = cross - apart @ (apart.T @ cross @ apart) @ apart.T
        assert values[-1] == pytest.approx(np.linalg.eigvalsh(deflated)[-1], rel=1e-3)
