"""Nested cross-validation and the classification step, against plain loops."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import coreg_dask as cd
from coreg_dask.resampling.draws import deal_folds
from tests.solvers.oracle import best_weights, held_out_parts, weighted_by_other_folds

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.filterwarnings("ignore:lam .* leaves view")]


def nest(model, views, samples, **options):
    study = cd.Study.from_arrays(dict(zip("ab", views, strict=False)), samples)
    return cd.nested_cross_validate(model, study, **{"folds": 3, "progress": False} | options)


def part(views, rows):
    return [view[rows] for view in views]


def test_it_equals_a_loop_over_the_estimator(people):
    *views, samples = people
    y, age = samples["score"].to_numpy(), samples[["age"]].to_numpy()
    points = list(product([0, 0.5], [0.3, 0.12, 0.03]))
    options = {"outcome": "score", "covariates": "age", "gamma": [0, 0.5], "lam": [0.3, 0.12, 0.03]}
    nested = nest(cd.MTCoReg(tol=1e-9), views, samples, **options)

    def per_fold(fold, truth, predicted, baseline, scores):
        errors = [np.bincount(fold, np.square(truth - each)) for each in (predicted, baseline)]
        own = (scores[fold == k] for k in range(fold.max() + 1))
        return *errors, [np.corrcoef(each.T)[0, 1] if np.ptp(each, axis=0).all() else 0 for each in own]

    outer, expected, totals = nested.folds.to_numpy(), np.empty(len(y)), []
    for fold in range(3):
        inner = deal_folds(replace(nested.setup.cohort.design, training=outer != fold, outer=fold + 1), 3)
        assert ((inner < 0) == (outer == fold)).all()
        tried = [held_out_parts(cd.MTCoReg(*point, tol=1e-9), views, y, age, inner) for point in points]
        inner, known, held = inner[inner >= 0], y[outer != fold], outer == fold
        scored = [
            per_fold(inner, known, weighted_by_other_folds(inner, *each[:2], known), each[0], each[2]) for each in tried
        ]
        loss, null, agreement = np.transpose(scored, (1, 0, 2))
        rss = loss.sum(axis=1) / null.sum(axis=1)
        error = (loss - rss[:, None] * null).std(axis=1, ddof=1) / null.mean() / 3**0.5
        at = np.where(rss <= rss.min() + error[rss.argmin()], agreement.mean(axis=1), -2).argmax()
        assert tuple(nested.table.loc[fold, ["gamma", "lam"]]) == points[at]
        model = cd.MTCoReg(*points[at], tol=1e-9, view_weights=best_weights(*tried[at][:2], known))
        model.fit(part(views, ~held), known, age[~held])
        expected[held], scores = (call(part(views, held), age[held]) for call in (model.predict, model.transform))
        alone = LinearRegression().fit(age[~held], known).predict(age[held])
        totals.append(np.ravel(per_fold(0 * outer[held], y[held], expected[held], alone, np.transpose(scores))))
    loss, null, agreement = np.mean(totals, axis=0)
    assert_allclose(nested.predictions, expected, atol=1e-5)
    assert [nested.scores["rss"], nested.scores["correlation"]] == pytest.approx([loss / null, agreement], abs=1e-5)
    assert nested.scores["rss"] < 0.8


def test_a_folds_own_outcomes_reach_neither_its_grid_nor_its_fit_nor_its_classifier(people):
    *views, samples = people
    options = {"outcome": "score", "covariates": "age", "gamma": 0.5}
    before = nest(cd.MTCoReg(), views, samples, **options)
    held = before.folds == 0
    after = nest(cd.MTCoReg(), views, samples.assign(score=samples["score"].mask(held, 9 * views[0][:, 7])), **options)
    assert after.table.loc[0].equals(before.table.loc[0])
    assert after.predictions[held].equals(before.predictions[held])
    assert np.array_equal(after.margins[held], before.margins[held])
    assert not np.allclose(after.predictions[~held], before.predictions[~held])


def test_noise_gives_no_gain():
    """Selection on all subjects, which the last lines do, would classify this noise well."""
    rng = np.random.default_rng(0)
    views, y = list(rng.normal(size=(2, 90, 900))), np.arange(90) % 2
    nested = nest(cd.MTCoReg(0.5), views, pd.DataFrame({"y": y}), outcome="y", lam=[0.3, 0.2, 0.15])
    assert nested.scores["rss"] > 0.97
    assert nested.classification["features"].min() >= 1
    assert nested.classification[["accuracy", "auc"]].to_numpy().max() < 0.66
    leaked, held = SelectKBest(k=20).fit_transform(np.hstack(views), y), nested.folds.to_numpy() == 0
    assert LinearSVC().fit(leaked[~held], y[~held]).score(leaked[held], y[held]) > 0.75


@pytest.mark.parametrize("outcome", ["ill", "score"])
def test_classification_equals_scikit_learns(outcome, people):
    *views, samples = people
    y = 1.0 * (samples["ill"] == "yes").to_numpy() if outcome == "ill" else samples["score"].to_numpy()
    model = cd.MTCoReg(0.5, 0.1, tol=1e-9)
    nested, rows = nest(model, views, samples, outcome=outcome), []
    for held in (nested.folds.to_numpy() == fold for fold in range(3)):
        classes = y if outcome == "ill" else y > np.median(y[~held])
        own = [alpha != 0 for alpha in model.fit(part(views, ~held), y[~held]).alpha_]
        tested = [
            SelectKBest(f_classif, k=chosen.sum()).fit(view[~held], classes[~held]).get_support()
            for view, chosen in zip(views, own, strict=True)
        ]
        for selection, masks in {"model": own, "t-test": tested}.items():
            a, b = (view[:, mask].astype(float) for view, mask in zip(views, masks, strict=True))
            for name, X in {"a": a, "b": b, "a+b": np.hstack([a, b])}.items():
                svm = make_pipeline(StandardScaler(), LinearSVC(dual=False)).fit(X[~held], classes[~held])
                auc = roc_auc_score(classes[held], svm.decision_function(X[held]))
                rows.append((name, selection, X.shape[1], svm.score(X[held], classes[held]), auc))
    table = pd.DataFrame(rows, columns=["views", "selection", "features", "accuracy", "auc"])
    expected = table.groupby(["views", "selection"]).mean()
    found = nested.classification.set_index(["views", "selection"]).loc[expected.index, expected.columns]
    assert_allclose(found, expected, atol=2e-3)
    assert found["auc"].min() > 0.6


def test_a_score_with_a_ceiling_still_has_two_classes(people):
    *views, samples = people
    grade = np.digitize(samples["score"], samples["score"].quantile([0.15, 0.3]))
    nested = nest(cd.MTCoReg(0.5, 0.1), views, samples.assign(grade=grade), outcome="grade")
    assert nested.classes.sum() == np.count_nonzero(grade == 2)


def test_an_empty_selection_classifies_by_chance(people):
    *views, samples = people
    nested = nest(cd.MTCoReg(0, 9), views[:1], samples, outcome="ill", folds=4)
    assert nested.classification[["views", "features", "auc"]].to_numpy().tolist() == [["a", 0, 0.5]] * 2
    assert nested.scores["rss"] == pytest.approx(1)


def test_logistic_scores_equal_scikit_learns_metrics(people):
    *views, samples = people
    y, model = samples["ill"].to_numpy(), cd.MTCoReg(0.25, 0.05, loss="logistic", tol=1e-9)
    nested, chance, aucs = nest(model, views, samples, outcome="ill"), np.empty(len(y)), []
    for held, weights in zip(nested.folds.to_numpy() == np.c_[:3], nested.view_weights, strict=True):
        model.set_params(view_weights=weights)
        chance[held] = model.fit(part(views, ~held), y[~held]).predict_proba(part(views, held))[:, 1]
        aucs.append(roc_auc_score(y[held], chance[held]))
    assert nested.scores["auc"] == pytest.approx(np.mean(aucs))
    assert nested.scores["deviance"] == pytest.approx(2 * log_loss(y, chance))


def test_cca_has_a_correlation_and_nothing_else(people):
    *views, samples = people
    nested = nest(cd.SparseCCA(), views, samples, lam=[0.2, 0.4])
    held_out = [
        cd.SparseCCA(lam).fit(part(views, nested.folds != fold)).score(part(views, nested.folds == fold))
        for fold, lam in enumerate(nested.table["lam"])
    ]
    assert nested.scores["correlation"] == pytest.approx(np.mean(held_out), abs=1e-3)
    assert nested.predictions is None and nested.classification is None


def test_a_tuned_model_is_tuned_again(people):
    voxels, snps, samples = people
    study, options = cd.Study.from_arrays({"a": voxels, "b": snps}, samples), {"outcome": "score", "folds": 3}
    grid = {"gamma": [0, 0.5], "lam": [0.2, 0.1, 0.05]}
    best = cd.cross_validate(cd.MTCoReg(), study, **grid, **options, progress=False).best_model
    again, afresh = (
        nest(best, [voxels, snps], samples, **options),
        nest("mtcoreg", [voxels, snps], samples, **grid, **options),
    )
    assert again.setup.settings == afresh.setup.settings
    assert again.table.equals(afresh.table)
