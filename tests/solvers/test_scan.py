"""A scan may propose too many features, and never too few, whichever arithmetic it uses."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coreg_dask.solvers import integers, products
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.scan import Scan, Scanner
from tests.solvers.test_batches import DRAWS, MODELS, assert_same, fit


def awkward_view(rng, subjects, kind, site):
    """Rare alleles with gaps; or heavy tails, a wild value, and columns that a covariate all but explains."""
    if kind == "calls":
        calls = rng.binomial(2, rng.random(700) ** 4 / 2, (subjects, 700))
        return np.where(rng.random(calls.shape) < 0.02, -127, calls).astype(np.int8)
    values = rng.standard_t(2, (subjects, 700)) + np.outer(site, np.geomspace(0.1, 300, 700))
    values[0, ::10] = 1e4
    return values.astype(kind)


@pytest.mark.parametrize("rounded", [False, True])
@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([13, 385, 1001]), st.sampled_from(["calls", "float32", "float64"]))
def test_every_wanted_feature_is_proposed_with_an_upper_limit(rounded, seed, subjects, kind):
    rng = np.random.default_rng(seed)
    covariates = np.column_stack([rng.integers(2, size=subjects), rng.normal(size=subjects)])
    view = Columns.of(awkward_view(rng, subjects, kind, covariates[:, 0])).given(
        Rows(np.ones(subjects), covariates).basis
    )
    owners = [Rows(rng.multinomial(subjects, np.full(subjects, 1 / subjects)), covariates) for _ in range(9)]
    scanner = Scanner(view, owners)
    for _ in range(2):  # The first pass also measures the columns.
        vectors = [rows.residual(rng.standard_t(3, (1 + k % 2, len(rows)))) for k, rows in enumerate(owners)]
        with patch.object(integers, "FASTER", rounded):
            answers = scanner.answer([Scan(0, rows, each, 30) for rows, each in zip(owners, vectors, strict=True)])
        assert scanner.variances.doubt.any() == rounded
        for rows, each, answer in zip(owners, vectors, answers, strict=True):
            exact = np.square(each @ rows.standardise(view, np.arange(view.width))[0].T).sum(axis=0)
            assert set(np.argsort(-exact)[:30]) <= set(answer.features) and len(answer.features) < view.width / 3
            assert (answer.squares >= exact[answer.features] * (1 - products.ERROR)).all()


def test_the_slack_covers_the_worst_rounding():
    """Every entry of the column but one is rounded down by almost half a unit, and the vector adds those up."""
    column = np.append(np.full(383, 0.499), integers.LENGTH).astype(np.float32)
    panels = products.Panels.of(384, [(np.arange(383), np.ones(383))], "integers")
    room = np.empty((products.COLUMNS, 384), np.int16)
    products._multiply_rounded(column[None], 384, room, np.zeros(1, np.float32), panels, 0, (0, 0))
    error, bound = abs(panels.products[0, 0] - 383 * 0.499), panels.slack[0] * np.linalg.norm(column)
    assert bound / 2 < error <= bound


def test_integers_and_float32_give_the_very_same_fits(monkeypatch):
    model, point = MODELS["mtcoreg"]
    found = []
    for rounded in (False, True):
        monkeypatch.setattr(integers, "FASTER", rounded)
        found.append(fit(model.model.solver(point, True), DRAWS[:12]))
    assert_same(*found)
