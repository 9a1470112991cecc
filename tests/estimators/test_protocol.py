"""The estimators inside scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cross_decomposition import CCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import coreg_dask as cd

MODELS = [
    model(**options, widths=widths)
    for model, options in [
        (cd.MTCoReg, {}),
        (cd.MTCoReg, {"loss": "logistic"}),
        (cd.CoReg, {}),
        (cd.SparseCCA, {}),
        (cd.RidgeCCA, {}),
    ]
    for widths in (None, (1, -1))
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_scikit_learns_checks_pass(model):
    results = estimator_checks.check_estimator(model, on_fail=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
    assert sum(each["status"] == "passed" for each in results) > 45
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ):
        check(type(model).__name__, model)


def test_one_matrix_without_widths_is_the_lasso(subjects):
    (first, _), y, _ = subjects
    lasso = make_pipeline(StandardScaler(), Lasso(0.1 * y.std(ddof=0), tol=1e-12)).fit(first, y)
    assert_allclose(cd.MTCoReg(tol=1e-9).fit(first, y).predict(first), lasso.predict(first), atol=1e-6)


def test_a_pipeline_on_one_matrix_equals_a_fit_to_the_list(subjects):
    views, y, _ = subjects
    whole, listed = pd.concat(views, axis=1), cd.MTCoReg(tol=1e-9).fit(views, y)
    model = cd.MTCoReg(tol=1e-9, widths=(12, -1))
    assert_allclose(make_pipeline(StandardScaler(), model).fit(whole, y).predict(whole), listed.predict(views))
    scores = np.column_stack(listed.transform(views))
    expected = LinearRegression().fit(scores, y).predict(scores)
    assert_allclose(make_pipeline(model, LinearRegression()).fit(whole, y).predict(whole), expected)


def test_grid_search_routes_covariates(subjects):
    views, y, covariates = subjects
    whole, lams = pd.concat(views, axis=1), [0.05, 0.4]
    with sklearn.config_context(enable_metadata_routing=True):
        model = cd.MTCoReg(widths=(12, 9)).set_fit_request(covariates=True).set_score_request(covariates=True)
        search = GridSearchCV(model, {"lam": lams}, cv=3, error_score="raise").fit(whole, y, covariates=covariates)

    def score(lam, train, test):
        fit = cd.MTCoReg(lam=lam).fit([view.iloc[train] for view in views], y.iloc[train], covariates.iloc[train])
        return r2_score(y.iloc[test], fit.predict([view.iloc[test] for view in views], covariates.iloc[test]))

    expected = [np.mean([score(lam, *split) for split in KFold(3).split(y)]) for lam in lams]
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert search.best_params_ == {"lam": 0.05}


@pytest.mark.parametrize("model", [cd.MTCoReg(), cd.CoReg(), cd.SparseCCA((0.2, 0.3), 2), cd.RidgeCCA()], ids=repr)
def test_pickles_keep_the_fit_and_clones_drop_it(model, subjects):
    views, y, covariates = subjects
    scores = model.fit_transform(views, y, covariates)
    assert np.ptp(scores) > 1
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(views, covariates=covariates), scores)
    with pytest.raises(NotFittedError):
        clone(model).transform(views, covariates=covariates)


def test_a_failed_fit_leaves_no_earlier_one(subjects):
    views, y, _ = subjects
    model = cd.MTCoReg().fit(views, y)
    with pytest.raises(ValueError, match="constant"):
        model.fit(views[::-1], 0 * y)
    with pytest.raises(NotFittedError):
        model.predict(views[::-1])


def test_cca_takes_y_as_the_second_view_as_scikit_learn_does(subjects):
    (first, second), _, _ = subjects
    model = cd.RidgeCCA(lam=0).fit(first, second)
    ours, theirs = model.transform(first, second), CCA(1, tol=1e-14).fit(first, second).transform(first, second)
    for one, other in zip(ours, theirs, strict=True):
        assert abs(np.corrcoef(one.T, other.T)[0, 1]) == pytest.approx(1, abs=1e-6)
    assert_array_equal(model.transform(first), ours[0])
    assert model.score(first, second) == pytest.approx(np.corrcoef(theirs[0].T, theirs[1].T)[0, 1])
    assert model.score([first, second]) == model.score(first, second)
    with pytest.raises(ValueError, match="View 1 has column 'b8'"):
        model.transform(first, second.iloc[:, ::-1])
    with pytest.raises(ValueError, match="second view as y, or a list of views, or set widths"):
        cd.SparseCCA().fit(first)


def test_feature_names_are_kept_and_checked(subjects):
    views, y, _ = subjects
    whole = pd.concat(views, axis=1)
    for model in (cd.MTCoReg().fit(views, y), cd.MTCoReg(widths=(-1, 9)).fit(whole, y)):
        assert [list(names) for names in model.feature_names_] == [list(view) for view in views]
        with pytest.raises(ValueError, match="View 1 has column 'b8' where it had 'b0'"):
            model.predict([views[0], views[1].iloc[:, ::-1]])
    scores = model.set_output(transform="pandas").transform(whole)
    assert list(scores) == ["view0_score0", "view1_score0"]
    assert scores.index.equals(y.index)
