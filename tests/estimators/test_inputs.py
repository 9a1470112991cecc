"""What the estimators accept, and what they refuse."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import coreg_dask as cd


def coefficients(model):
    found = np.concatenate([*getattr(model, "alpha_", []), *model.theta_])
    assert found.any()
    return found


def fit(*arguments, **options):
    return cd.MTCoReg(tol=1e-9).fit(*arguments, **options)


def residual(values, columns):
    design = np.column_stack([np.ones(len(columns)), columns])
    return np.asarray(values) - design @ np.linalg.lstsq(design, values)[0]


@pytest.mark.parametrize(
    "forms",
    [
        lambda table: (table, pd.get_dummies(table)),
        lambda table: (table.astype({"sex": "category"}), pd.get_dummies(table)),
        lambda table: (pd.get_dummies(table).to_numpy(float), pd.get_dummies(table)),
        lambda table: (table["age"].to_numpy(), table[["age"]]),
        lambda table: (table["site"], pd.get_dummies(table["site"])),
        lambda table: (table["sex"].tolist(), pd.get_dummies(table["sex"])),
        lambda table: (table["sex"].mask(table["age"] > 40, table["sex"].str.upper()), pd.get_dummies(table["sex"])),
        lambda table: (table.to_numpy()[:, :2], pd.get_dummies(table[["age", "sex"]])),
    ],
    ids=["frame", "categories", "collinear array", "vector", "series", "list", "letter case", "object array"],
)
def test_covariates_equal_a_fit_to_residuals(forms, subjects):
    views, y, table = subjects
    covariates, columns = forms(table)
    columns = columns.to_numpy(float)
    left = [residual(view, columns) for view in views]
    model, plain = fit(views, y, covariates), fit(left, residual(y, columns))
    assert_allclose(coefficients(model), coefficients(plain), atol=1e-7)
    assert_allclose(model.predict(views, covariates), plain.predict(left) + y - residual(y, columns), atol=1e-6)


def test_new_subjects_get_the_training_levels(subjects):
    views, y, covariates = subjects
    model = fit(views, y, covariates)
    expected = model.predict(views, covariates)
    respelled = covariates.assign(sex=covariates["sex"].str.upper(), site=covariates["site"].astype(float))
    assert_allclose(model.predict([view[:1] for view in views], respelled.iloc[:1, ::-1]), expected[:1])
    at_each = np.array([model.predict(views, covariates.assign(site=site)) for site in (1, 2, 3)])
    with pytest.warns(UserWarning, match="saw no site 4"):
        unseen = model.predict(views, covariates.assign(site=4))
    assert (at_each.min(axis=0) < unseen).all() and (unseen < at_each.max(axis=0)).all()
    with pytest.raises(ValueError, match=r"fitted with the covariates \['age', 'sex', 'site'\], and got \[\]"):
        model.predict(views)


@pytest.mark.parametrize("form", ["nan", "nullable", "masked", "int8"])
def test_a_missing_value_takes_the_training_mean(form, subjects):
    (first, second), y, _ = subjects
    calls = second.round().clip(0, 2).mask(np.random.default_rng(1).random(second.shape) < 0.1)
    gapped = {
        "nan": calls,
        "nullable": calls.astype("Int8"),
        "masked": np.ma.masked_equal(calls.fillna(9).to_numpy(int), 9),
        "int8": calls.fillna(-127).to_numpy(np.int8),
    }[form]
    filled = calls.fillna(calls.mean())
    model, plain = fit([first, gapped], y), fit([first, filled], y)
    assert_allclose(coefficients(model), coefficients(plain), atol=1e-7)
    assert_allclose(model.predict([first[:9], gapped[:9]]), plain.predict([first, filled])[:9], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_copy_numbers_may_be_integers(dtype, subjects):
    (first, second), _, _ = subjects
    copies = (second + 2).round().clip(0, 4).to_numpy()
    whole, real = (cd.SparseCCA(0.4, tol=1e-7).fit([first, view]) for view in (copies.astype(dtype), copies))
    assert_allclose(coefficients(whole), coefficients(real), atol=1e-5)
    assert set(np.argsort(np.abs(whole.theta_[1]))[-3:]) == {0, 1, 2}


@pytest.mark.parametrize(
    "model", [cd.MTCoReg(lam=5), cd.MTCoReg(lam=5, loss="logistic"), cd.CoReg(lam=5), cd.SparseCCA(5)], ids=repr
)
def test_an_empty_fit_gives_zeros_and_says_so(model, subjects):
    views, y, _ = subjects
    y = (y > y.quantile(0.25)).astype(int)
    with pytest.warns(cd.EmptyFitWarning, match="no features selected"):
        model.fit(views, y)
    assert_array_equal(np.concatenate([*model.theta_, *model.transform(views)]), 0)
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(views)[:, 1], 0.75, atol=1e-4)
    elif hasattr(model, "predict"):
        assert_allclose(model.predict(views), 0.75)
    else:
        assert model.score(views) == 0


def test_rows_in_different_orders_are_refused(subjects):
    views, y, covariates = subjects
    model, whole = fit(views, y, covariates), pd.concat(views, axis=1)
    numbered, lazy = y.reset_index(drop=True), cd.Study.from_arrays({"a": views[0]}, covariates).views["a"]
    for mistake in (
        lambda: fit([views[0], views[1][::-1]], y),
        lambda: fit(views, y[::-1]),
        lambda: fit(whole, y[::-1]),
        lambda: fit([lazy], y[::-1]),
        lambda: fit([view.to_numpy() for view in views], y, covariates[::-1]),
        lambda: fit(views, y, sample_weight=y.abs()[::-1]),
        lambda: fit(whole[1:], y[:-1]),
        lambda: fit(whole, y.add_prefix("sub-")),
        lambda: fit(whole.reset_index(drop=True), numbered.sort_values()),
        lambda: fit(whole.reset_index(drop=True)[1:], numbered.drop(5)),
        lambda: model.predict(views, covariates[::-1]),
        lambda: model.score(views, y[::-1], covariates),
        lambda: cd.SparseCCA().fit(views[0], views[1][::-1]),
    ):
        with pytest.raises(cd.InputError, match=r"Row \d+ is subject .* Put the rows in one order"):
            mistake()
    assert_array_equal(coefficients(fit(views, numbered, covariates)), coefficients(model))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda X, y, c: fit([X[0], X[1].assign(b4=np.inf)], y), "View 1: Column 4 holds an infinity"),
        (lambda X, y, c: fit([X[0], X[1][1:]], y), "inconsistent numbers of samples"),
        (lambda X, y, c: fit(X, y[1:]), "inconsistent numbers of samples"),
        (lambda X, y, c: fit(dict(enumerate(X)), y), "as a list"),
        (lambda X, y, c: cd.MTCoReg(0.5).fit(X), "requires y"),
        (lambda X, y, c: cd.MTCoReg().fit(X), "requires y"),
        (lambda X, y, c: cd.CoReg().fit(X), "requires y"),
        (lambda X, y, c: cd.MTCoReg(1).fit(X).predict(X), "fitted without y"),
        (lambda X, y, c: fit(X, y.mask(y.index == "s03")), "NaN in row 3"),
        (lambda X, y, c: fit(X, c["sex"]), "y holds '[fm]'.*logistic"),
        (lambda X, y, c: cd.MTCoReg(loss="logistic").fit(X, c["site"]), "Only binary"),
        (lambda X, y, c: fit(X, y, c[1:]), "covariates have 79 rows"),
        (lambda X, y, c: fit(X, y, c[["age", "age"]]), "Two covariates are named 'age'"),
        (lambda X, y, c: fit(X, y, c["age"].mask(y.index == "s03")), "'age' is missing in row 3"),
        (lambda X, y, c: fit(X, y, c["age"].astype(object).mask(y.index == "s03", "old")), "'old' for subject 's03'"),
        (lambda X, y, c: fit(X, y, sample_weight=-np.ones(80)), "none negative"),
        (lambda X, y, c: cd.MTCoReg(widths=(5, 5)).fit(X[0], y), "do not add up"),
        (lambda X, y, c: cd.MTCoReg(widths=(0.5, 0.5)).fit(X[0], y), "whole numbers"),
        (lambda X, y, c: cd.MTCoReg(gamma=0.5).fit(X[0], y), "one view has no other"),
        (lambda X, y, c: cd.MTCoReg(gamma=2).fit(X, y), "`gamma` must be"),
        (lambda X, y, c: cd.CoReg(lam=(1, 2, 3)).fit(X, y), "one for each of the 2 views"),
        (lambda X, y, c: cd.SparseCCA().fit(X[:1]), "at least two views"),
        (lambda X, y, c: fit(X, y).predict(X[::-1]), r"widths \[12, 9\], and got \[9, 12\]"),
    ],
)
def test_bad_input_names_its_cause(mistake, message, subjects):
    with pytest.raises(ValueError, match=message):
        mistake(*subjects)


def test_a_fit_makes_one_copy_of_its_views_in_their_own_types():
    rng = np.random.default_rng(0)
    views = [rng.standard_normal((400, 16_000), np.float32), rng.integers(3, size=(400, 16_000), dtype=np.int8)]
    y, model = views[0][:, 0] + views[1][:, 0], cd.MTCoReg(lam=0.2)
    model.fit(views, y)  # loads the kernels
    tracemalloc.start()
    try:
        model.fit(views, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * sum(view.nbytes for view in views)


@given(seed=st.integers(0, 2**32), model=st.sampled_from([cd.MTCoReg, cd.CoReg]), scale=st.floats(1e-3, 1e3))
def test_units_and_the_order_of_rows_and_columns_do_not_matter(seed, model, scale):
    rng = np.random.default_rng(seed)
    y, age = rng.normal(size=(2, 40))
    views = [rng.normal(size=(40, width)) + y[:, None] for width in (6, 4)]
    expected = model(0.25, tol=1e-9).fit(views, y, age).predict(views, age)
    rows = rng.permutation(40)
    other = [rng.permutation(view[rows], axis=1) * scale + 7 for view in views[::-1]]
    found = model(0.25, tol=1e-9).fit(other, y[rows] * scale - 3, age[rows] / scale).predict(other, age[rows] / scale)
    assert expected.std() > 0.3
    assert_allclose((found + 3) / scale, expected[rows], atol=1e-5)
