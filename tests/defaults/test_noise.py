"""Studies with nothing to find, under default settings. benchmarks/defaults.py counts how often each passes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso

import coreg_dask as cd
from benchmarks import defaults
from coreg_dask.resampling.draws import exchange

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.filterwarnings("ignore::coreg_dask.AnalysisWarning")]
FORMER = {
    "Two ancestries": {"genotype_pcs": 0},
    "Siblings": {"kinship": "none"},
    "Sites coded 1 to 4": {"linear": "site"},
}


@pytest.mark.slow
@pytest.mark.parametrize("case", defaults.NULLS)
def test_noise_is_neither_predicted_nor_agreed_on(case):
    study, options = defaults.NULLS[case](np.random.default_rng(0))
    found = defaults.verdict(study, **options)
    assert (found.outcome_predicted, found.views_agree) == (False, False)
    if case in FORMER:
        former = defaults.verdict(study, **options, **FORMER[case])
        assert former.outcome_predicted or former.views_agree


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_a_gap_is_a_residual_of_zero_in_the_fit_and_in_a_prediction(dtype):
    rng, site = np.random.default_rng(0), np.arange(120) % 2
    calls = rng.binomial(2, 0.2 + 0.5 * site[:, None], (120, 1500)).astype(dtype)
    y, age = calls[:, :3].sum(axis=1) + rng.normal(size=120), rng.normal(size=120)
    gaps, known = rng.random(calls.shape) < 0.1, np.column_stack([np.ones(120), site, age])
    given = np.where(gaps, -127 if dtype == np.int8 else np.nan, calls).astype(dtype)
    model = cd.MTCoReg(0, 0.15, tol=1e-9).fit([given], y, known[:, 1:])
    residuals = np.zeros(calls.shape)
    for j, seen in enumerate(~gaps.T):
        residuals[seen, j] = (
            calls[seen, j] - known[seen] @ np.linalg.lstsq(known[seen], calls[seen, j].astype(float))[0]
        )
    baseline = known @ np.linalg.lstsq(known, y)[0]
    lasso = Lasso(0.15, fit_intercept=False, tol=1e-12).fit(
        residuals / residuals.std(axis=0), (y - baseline) / (y - baseline).std()
    )
    assert np.count_nonzero(lasso.coef_) > 10
    np.testing.assert_allclose(model.alpha_[0], lasso.coef_, atol=1e-6)
    np.testing.assert_allclose(model.predict([np.full(calls.shape, np.nan)], known[:, 1:]), baseline)
    study = cd.Study.from_arrays({"x": given}, pd.DataFrame({"y": y, "site": site, "age": age}))
    stable = cd.stability(model, study, outcome="y", covariates=["site", "age"], resamples=1, genotype_pcs=0)
    np.testing.assert_allclose(stable.full_fit("x")["alpha"], lasso.coef_, atol=1e-6)


def test_permutations_keep_subjects_in_their_site_and_families_whole():
    rng = np.random.default_rng(0)
    families, sites = np.arange(60) // 2, rng.integers(2, size=60)
    order = exchange(families, rng, sites)
    assert (sites[order] == sites).all() and (families[order][::2] == families[order][1::2]).all()
    assert (order != np.arange(60)).mean() > 0.7
    study, options = defaults.noisy_site(rng)
    design = cd.cross_validate("lasso", study, outcome="y", lam=0.2, **options).setup.cohort.design
    assert np.bincount(design.sites).tolist() == [20, 80]


def test_a_third_view_of_noise_is_not_credited():
    assert not any(defaults.third_view(0).values())


def test_gamma_is_not_chosen_on_a_correlation_near_zero():
    for seed in range(3):
        views, y = defaults.two_views(np.random.default_rng(seed), "Six true features in one view", 200)
        study = cd.Study.from_arrays(dict(zip("ab", views, strict=True)), pd.DataFrame({"y": y}))
        tuned = cd.cross_validate("mtcoreg", study, outcome="y", gamma=[0, 0.5, 0.75], folds=5, progress=False)
        assert tuned.point.gamma == 0 and tuned.view_weights[0] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("positive", "about"), [("Her2", False), ("Basal", True)])
def test_the_answer_says_whether_the_agreement_is_about_the_outcome(positive, about, data, tmp_path):
    tables = {view: data / f"breast_tcga/train_{view}.csv" for view in ("mrna", "mirna")}
    study = cd.ingest(tmp_path / "s", data / "breast_tcga/train_subtype.csv", tables=tables, progress=False)
    options = {"gamma": 0.75, "lam": 0.05, "resamples": 2, "progress": False}
    result = cd.run(study, tmp_path / "run", outcome="subtype", positive=positive, **options)
    assert result.verdict.pairs[["agree", "about_outcome"]].to_numpy().tolist() == [[True, about]]
    assert ("though not about subtype" in result.summary["headline"]) != about
    assert "stable" not in result.summary["headline"].lower() and "cannot say what is stable" in str(result)
