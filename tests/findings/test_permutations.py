"""Permutation tests, against scikit-learn on explicitly permuted data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, LinearRegression

import coreg_dask as cd
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import exchange
from coreg_dask.resampling.jobs import Workspace
from coreg_dask.resampling.shuffling import Reflection, permute_views
from coreg_dask.solvers.columns import Columns
from coreg_dask.steps.permutations import PermutationTest
from coreg_dask.steps.setup import Convergence


def residuals(values, covariates, rows=slice(None)):
    return values - LinearRegression().fit(covariates[rows], values[rows]).predict(covariates)


def lowest_rss(x, y, covariates, folds, lams):
    loss, null = np.zeros(len(lams)), 0
    for fold in set(folds):
        train, test = folds != fold, folds == fold
        z, r = residuals(x, covariates, train), residuals(y, covariates, train)
        z, scale = z / z[train].std(axis=0), r[train].std()
        for at, lam in enumerate(lams):
            fit = Lasso(lam, fit_intercept=False, tol=1e-10).fit(z[train], r[train] / scale)
            loss[at] += np.square(r[test] - scale * fit.predict(z[test])).sum()
        null += np.square(r[test]).sum()
    return loss.min() / null


def test_each_permutation_is_freedman_and_lanes_and_is_tuned_afresh(client):
    rng = np.random.default_rng(0)
    families, x, age = np.repeat(np.arange(30), [1, 2, 3] * 10), rng.normal(size=(60, 15)), rng.normal(size=(60, 1))
    y = 3 * age[:, 0] + 1.5 * x[:, 0] + rng.normal(size=60)
    study = cd.Study.from_arrays({"x": x}, pd.DataFrame({"y": y, "age": age[:, 0], "family": families}))
    lams, model = [0.3, 0.15, 0.05], cd.MTCoReg(gamma=0, tol=1e-8)
    options = {"outcome": "y", "covariates": "age", "groups": "family", "lam": lams, "folds": 3, "client": client}
    folds = cd.cross_validate(model, study, **options).folds.to_numpy()
    test = cd.permutation_test(model, study, permutations=24, **options)
    left, streams = residuals(y, age), Design(y, age, families)
    orders = [exchange(families, streams.random("permutation", number)) for number in range(1, 25)]
    assert test.observed == pytest.approx(lowest_rss(x, y, age, folds, lams))
    assert test.null == pytest.approx([lowest_rss(x, y - left + left[order], age, folds, lams) for order in orders])
    assert test.p_value == 1 / 25


def test_the_observed_data_count_as_a_permutation_and_ties_count_against_them():
    values, fits = np.array([0.5, 0.2, 0.5, 0.7, 0.9]), Convergence(5, 0)
    assert PermutationTest.of(None, "rss", values, fits).p_value == 3 / 5
    assert PermutationTest.of(None, "correlation", values, fits).p_value == 4 / 5


@given(st.integers(0, 2**32), st.integers(0, 4), st.booleans())
def test_a_permuted_view_is_rotated_within_the_complement_of_the_covariates(seed, count, rare):
    rng = np.random.default_rng(seed)
    covariates = np.column_stack([rng.normal(size=(24, count)), np.arange(24) < (2 if rare else 12)])
    narrow, wide = rng.normal(size=(24, 4)) + 5 * covariates[:, :1], rng.normal(size=(24, 6))
    workspace = Workspace([Columns.of(narrow), Columns.of(wide)])
    permuted, kept = permute_views(workspace, Design(None, covariates, np.arange(24)), rng).views
    before, after = (narrow - narrow.mean(axis=0)) / narrow.std(axis=0), permuted.raw.T.astype(float)
    old, new = residuals(before, covariates), residuals(after, covariates)
    assert kept is workspace.views[1] and np.abs(old - new).max() > 0.01
    np.testing.assert_allclose(after - new, before - old, atol=1e-5)
    np.testing.assert_allclose(new.T @ new, old.T @ old, atol=1e-4)


def test_a_permuted_view_keeps_the_likeness_of_siblings():
    rng = np.random.default_rng(0)
    families = np.arange(200) // 2
    design = Design(None, rng.normal(size=(200, 3)), families)
    reflect, view = Reflection(design.rows().basis), rng.normal(size=(50, 100))[:, families]
    permuted = reflect(reflect(view)[:, reflect.exchange(design, rng)])
    assert np.corrcoef(permuted[:, ::2].ravel(), permuted[:, 1::2].ravel())[0, 1] > 0.9
    assert abs(np.corrcoef(permuted.ravel(), view.ravel())[0, 1]) < 0.15


def test_a_best_model_is_tested_over_the_grid_that_it_was_chosen_from(study, design):
    grid, options = {"gamma": [0, 0.5], "lam": [0.3, 0.15]}, design | {"folds": 2, "permutations": 9}
    tuned = cd.cross_validate(cd.MTCoReg(), study, folds=2, **grid, **design)
    test = cd.permutation_test(tuned.best_model, study, **options)
    assert test.null.tolist() == cd.permutation_test(cd.MTCoReg(), study, **grid, **options).null.tolist()
    assert test.observed == pytest.approx(tuned.table["rss"].min())
    fixed = cd.permutation_test(cd.MTCoReg(**tuned.best_model.get_params()), study, **options)
    assert (test.null <= fixed.null + 1e-9).all() and test.null.mean() < fixed.null.mean()


def test_a_logistic_lam_keeps_its_strength_in_the_test(simulation, client):
    case = simulation.samples["score"] > simulation.samples["score"].quantile(0.7)
    study = cd.Study.from_arrays(simulation.views, simulation.samples.assign(case=case))
    options = {"outcome": "case", "folds": 2, "permutations": 19, "client": client}
    logistic = cd.permutation_test(cd.MTCoReg(gamma=0, lam=0.1, loss="logistic"), study, **options)
    squared = cd.permutation_test(cd.MTCoReg(gamma=0, lam=0.1 / case.std(ddof=0)), study, **options)
    assert logistic.null == pytest.approx(squared.null) and logistic.p_value == 0.05


@pytest.mark.parametrize("model", [cd.SparseCCA(lam=0.1), cd.MTCoReg(gamma=0.5, lam=0.15)])
def test_what_a_covariate_explains_is_not_a_finding(model, client):
    rng = np.random.default_rng(0)
    age = rng.normal(size=(80, 1))
    views = {"a": age + rng.normal(size=(80, 12)), "b": age + rng.normal(size=(80, 9))}
    study = cd.Study.from_arrays(views, pd.DataFrame({"age": age[:, 0], "y": age[:, 0] + rng.normal(size=80)}))
    options = {"outcome": "y", "folds": 2, "permutations": 19, "client": client}
    plain = cd.permutation_test(model, study, **options)
    assert (plain.statistic, plain.p_value) == ("correlation" if isinstance(model, cd.SparseCCA) else "rss", 0.05)
    assert cd.permutation_test(model, study, covariates="age", **options).p_value > 0.1


def test_sparse_cca_is_judged_by_its_highest_held_out_correlation(study, design):
    options = design | {"lam": [0.1, 0.2], "folds": 2}
    test = cd.permutation_test(cd.SparseCCA(), study, permutations=9, **options)
    assert test.observed == pytest.approx(
        cd.cross_validate(cd.SparseCCA(), study, **options).table["correlation"].max()
    )
    assert len(set(test.null)) >= 4


def test_groups_of_different_sizes_cannot_be_exchanged(simulation, client):
    sites = np.repeat(np.arange(5), [10, 20, 30, 40, 60])
    study = cd.Study.from_arrays(simulation.views, simulation.samples.assign(site=sites))
    with pytest.raises(cd.InputError, match="make them a covariate"):
        cd.permutation_test(cd.MTCoReg(), study, outcome="score", groups="site", folds=2, client=client)


def test_matched_pairs_that_no_swap_would_change_are_refused(client, tmp_path):
    rng = np.random.default_rng(0)
    pair, listed = np.arange(60) // 2, np.arange(60) % 2
    shuffled = rng.permuted(listed.reshape(-1, 2), axis=1).ravel()
    views = {"x": rng.normal(size=(60, 6)) + 3 * np.column_stack([listed, shuffled]).repeat(3, axis=1)}
    study = cd.Study.from_arrays(views, pd.DataFrame({"pair": pair, "listed": listed, "shuffled": shuffled}))
    options = {"groups": "pair", "lam": 0.2, "folds": 3, "permutations": 19, "client": client, "progress": False}
    with pytest.raises(cd.InputError, match="as in matched pairs"):
        cd.run(study, tmp_path, outcome="listed", **options)
    assert not list(tmp_path.iterdir())
    assert cd.permutation_test(cd.MTCoReg(), study, outcome="shuffled", **options).p_value == 0.05
