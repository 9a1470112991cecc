"""The single steps warn as a run does, and a tuned estimator keeps its guard."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import coreg_dask as cd
from tests.solvers.oracle import planted

VIEWS, Y = planted(0, subjects=60, widths=(80, 40))
STUDY = cd.Study.from_arrays({"a": VIEWS[0], "b": VIEWS[1]}, pd.DataFrame({"y": Y}))


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (cd.cross_validate, {"folds": 2}),
        (cd.nested_cross_validate, {"folds": 2}),
        (cd.stability, {"resamples": 2}),
        (cd.stability_path, {"resamples": 2}),
        (cd.permutation_test, {"folds": 2, "permutations": 1}),
    ],
)
def test_fits_that_did_not_converge_are_warned_of(step, options, client):
    with pytest.warns(cd.AnalysisWarning, match="did not converge") as caught:
        record = step(cd.MTCoReg(0.5, 0.05, max_iter=1), STUDY, outcome="y", client=client, **options)
    assert caught[0].filename == __file__ and str(caught[0].message) in record.warnings


def test_a_best_lam_at_the_edge_of_the_grid_is_warned_of(client):
    with pytest.warns(cd.AnalysisWarning, match="lowest that was tried"):
        cd.cross_validate("lasso", STUDY, outcome="y", lam=[0.4, 0.6], folds=3, client=client)


@pytest.mark.filterwarnings("ignore::coreg_dask.AnalysisWarning")
def test_a_copy_of_a_best_model_is_still_tested_over_its_grid(client, tmp_path):
    options, grid = {"outcome": "y", "folds": 2, "client": client}, {"gamma": [0, 0.5], "lam": [0.3, 0.1]}
    best = cd.cross_validate(cd.MTCoReg(), STUDY, **grid, **options).best_model

    def null(model, **more):
        return cd.permutation_test(model, STUDY, permutations=5, **options, **more).null.tolist()

    assert null(clone(best)) == null(pickle.loads(pickle.dumps(best))) == null(cd.MTCoReg(), **grid)
    assert null(clone(best).set_params(lam=0.2)) == null(cd.MTCoReg(), gamma=grid["gamma"], lam=0.2)
    with pytest.raises(cd.InputError, match="would flatter"):
        cd.run(STUDY, tmp_path, model=clone(best), nested=True, **options)


@pytest.mark.parametrize("lam", [[0.1, 0.2], np.array([0.1, 0.2])])
def test_an_estimator_takes_a_tuple_for_the_views_and_refuses_a_list(lam):
    with pytest.raises(cd.InputError, match="could be a grid or a penalty for each view"):
        cd.MTCoReg(lam=lam).fit(VIEWS, Y)
    assert cd.MTCoReg(lam=tuple(lam)).fit(VIEWS, Y).converged_


@pytest.mark.parametrize("model", [cd.MTCoReg(), cd.SparseCCA(0.1, components=2)])
def test_a_list_of_views_gives_a_data_frame_when_asked(model):
    frames = [pd.DataFrame(view, [f"s{number}" for number in range(60)]) for view in VIEWS]
    plain = np.column_stack(clone(model).fit(VIEWS, Y).transform(VIEWS))
    table = clone(clone(model).set_output(transform="pandas")).fit_transform(frames, Y)
    assert table.index.equals(frames[0].index) and table.columns[-1].startswith("view1_score")
    np.testing.assert_allclose(table, plain)
    with config_context(transform_output="pandas"):
        np.testing.assert_allclose(clone(model).fit(VIEWS, Y).transform(VIEWS).to_numpy(), plain)


def test_routed_covariates_reach_the_estimators_own_score_and_no_other():
    """The manual says so."""
    with config_context(enable_metadata_routing=True):
        model = cd.MTCoReg(widths=(80, -1)).set_fit_request(covariates=True).set_score_request(covariates=True)
        data, age = (np.hstack(VIEWS), Y), np.cos(np.arange(60.0))[:, None]
        assert GridSearchCV(model, {"lam": [0.1]}).fit(*data, covariates=age).best_score_ > 0
        with pytest.warns(UserWarning, match="fitted with the covariates|non-finite"):
            assert np.isnan(GridSearchCV(model, {"lam": [0.1]}, scoring="r2").fit(*data, covariates=age).best_score_)
