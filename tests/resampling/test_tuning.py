import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import coreg_dask as cd
from tests.solvers.oracle import best_weights, held_out_parts, planted, standardise, weighted_by_other_folds

pytestmark = pytest.mark.filterwarnings("ignore:lam .* leaves view")
VIEWS, Y = planted(0, subjects=100, widths=(1200, 40))
AGE = np.random.default_rng(1).standard_normal((100, 1))
SAMPLES = pd.DataFrame({"y": 5 + Y + AGE[:, 0], "case": 1.0 * (Y + AGE[:, 0] > 0.5), "age": AGE[:, 0]})
STUDY = cd.Study.from_arrays({"wide": VIEWS[0], "calls": VIEWS[1]}, SAMPLES)


def by_hand(model, y, tuned):
    """For each fold: the fitted model, the training and held-out subjects, and the held-out views."""
    for fold in range(tuned.folds.max() + 1):
        held = (tuned.folds == fold).to_numpy()
        fitted = clone(model).fit([view[~held] for view in VIEWS], y[~held], AGE[~held])
        yield fitted, ~held, held, [view[held] for view in VIEWS]


@pytest.mark.parametrize("model", [cd.MTCoReg(0.5, 0.1), cd.MTCoReg(0, 0.15), cd.CoReg(0.5, 0.1)])
def test_scores_are_those_of_a_plain_loop(client, model):
    y, tuned = (
        SAMPLES["y"].to_numpy(),
        cd.cross_validate(model, STUDY, outcome="y", covariates="age", folds=5, client=client),
    )
    baseline, parts, _ = held_out_parts(model, VIEWS, y, AGE, fold := tuned.folds.to_numpy())
    predicted, errors, correlations = weighted_by_other_folds(fold, baseline, parts, y), [], []
    np.testing.assert_allclose(tuned.view_weights, best_weights(baseline, parts, y), atol=1e-6)
    for fitted, training, held, views in by_hand(model, y, tuned):
        null = LinearRegression().fit(AGE[training], y[training]).predict(AGE[held])
        errors.append([np.square(y[held] - each).sum() for each in (predicted[held], null)])
        correlations.append(np.corrcoef(fitted.transform(views, AGE[held]))[0, 1])
    (row,), (loss, null) = tuned.table.to_dict("records"), np.transpose(errors)
    assert row["rss"] == pytest.approx(loss.sum() / null.sum()) and row["rss"] < 0.8
    assert row["rss_se"] == pytest.approx(np.std(loss / null, ddof=1) / np.sqrt(5), rel=0.5)
    assert row["correlation"] == pytest.approx(np.mean(correlations))
    assert row["correlation_se"] == pytest.approx(np.std(correlations, ddof=1) / np.sqrt(5))


def test_logistic_scores_are_those_of_a_plain_loop(client):
    model, y = cd.MTCoReg(0.25, 0.05, loss="logistic"), SAMPLES["case"].to_numpy()
    tuned = cd.cross_validate(model, STUDY, outcome="case", covariates="age", folds=5, client=client)
    chances, areas, fold = np.empty((2, 100)), [], tuned.folds.to_numpy()
    chances[0] = expit(weighted_by_other_folds(fold, *held_out_parts(model, VIEWS, y, AGE, fold)[:2], y, True))
    for _, training, held, _ in by_hand(model, y, tuned):
        null = LogisticRegression(alpha=0, tol=1e-10).fit(AGE[training], y[training])
        chances[1, held] = null.predict_proba(AGE[held])[:, 1]
        areas.append(roc_auc_score(y[held], chances[0, held]))
    assert tuned.scores["deviance"] == pytest.approx(2 * log_loss(y, chances[0]))
    assert tuned.scores["rss"] == pytest.approx(log_loss(y, chances[0]) / log_loss(y, chances[1]), rel=1e-5)
    assert tuned.scores["auc"] == pytest.approx(np.mean(areas))


def test_the_default_grid_and_the_choice_rule(client):
    tuned = cd.cross_validate(cd.MTCoReg(), STUDY, outcome="y", covariates="age", folds=4, client=client)
    table, y = tuned.table, standardise(SAMPLES["y"], AGE)
    highest = max(np.abs(y @ standardise(view, AGE)).max() / 100 for view in VIEWS)
    assert table["gamma"].unique().tolist() == [0, 0.25, 0.5, 0.75, 0.9]
    for gamma, lams in table.groupby("gamma")["lam"]:
        np.testing.assert_allclose(
            lams[:10], np.geomspace(0.9, 0.12, 10) * np.hypot(1 - gamma, gamma) * highest, rtol=1e-5
        )
    lowest = table.loc[table["rss"].idxmin()]
    best = table.loc[table[table["rss"] <= lowest["rss"] + lowest["rss_se"]]["correlation"].idxmax()]
    assert best["chosen"] and (tuned.best_model.gamma, tuned.best_model.lam) == (best["gamma"], best["lam"])


def test_the_grid_grows_downwards_while_its_edge_is_best_but_not_for_ever(client):
    view = np.random.default_rng(0).standard_normal((60, 5))
    study = cd.Study.from_arrays({"view": view}, pd.DataFrame({"y": view.sum(axis=1)}))
    table = cd.cross_validate(cd.MTCoReg(), study, outcome="y", client=client).table
    assert len(table) == 16 and table["chosen"].iloc[-1] and table["correlation"].isna().all()


def test_one_subject_in_each_fold_still_gives_a_correlation(client):
    model = cd.MTCoReg(0.5, 0.2)
    tuned = cd.cross_validate(model, STUDY, outcome="y", covariates="age", folds=100, client=client)
    folds = by_hand(model, SAMPLES["y"].to_numpy(), tuned)
    pooled = np.hstack([fitted.transform(views, AGE[held]) for fitted, _, held, views in folds])
    assert tuned.scores["correlation"] == pytest.approx(np.corrcoef(pooled)[0, 1])
    assert 0 < tuned.scores["correlation_se"] < 0.15


def test_sparse_cca_takes_the_highest_held_out_correlation(client):
    table = cd.cross_validate(cd.SparseCCA(), STUDY, folds=3, client=client).table
    assert table["chosen"].idxmax() == table["correlation"].idxmax() and table["correlation"].max() > 0.3
    assert table["features_wide"].min() < 15 and 60 < table["features_wide"].max() < 240
