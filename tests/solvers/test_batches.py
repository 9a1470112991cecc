from threading import Barrier, get_ident

import numpy as np
import pytest

import coreg_dask as cd
from coreg_dask.cluster.disk_matrix import DiskMatrix
from coreg_dask.resampling.jobs import Workspace
from coreg_dask.solvers.batch import Problem, solve
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.sharing import Helpers
from tests.solvers.oracle import planted

VIEWS, Y = planted(0, subjects=70, widths=(2500, 1500))
RNG = np.random.default_rng(0)
COVARIATES = np.column_stack([RNG.standard_normal(70) + Y / 3, np.arange(70) == 5, np.arange(70) % 2])
DRAWS = RNG.multinomial(70, np.full(70, 1 / 70), size=40)
MODELS = {
    "mtcoreg": (cd.MTCoReg(0.5, 0.15, tol=1e-8), cd.Point(0.5, (0.15, 0.15))),
    "coreg": (cd.CoReg(0.5, 0.1, tol=1e-8), cd.Point(0.5, (0.1, 0.1))),
    "scca": (cd.SparseCCA((0.1, 0.12), tol=1e-6), cd.Point(1.0, (0.1, 0.12))),
}


def fit(solver, draws, views=VIEWS, y=Y, covariates=COVARIATES):
    return solve([Columns.of(view) for view in views], [Problem(solver, Rows(each, covariates), y) for each in draws])


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert len(one.features[0])
        for name in ("features", "alpha", "theta"):
            for m in range(2):
                np.testing.assert_array_equal(getattr(one, name)[m], getattr(other, name)[m])


@pytest.mark.parametrize("name", MODELS)
def test_a_weighted_replicate_is_a_plain_fit_on_the_repeated_rows(name):
    model, point = MODELS[name]
    for weights, solution in zip(DRAWS, fit(model.model.solver(point, True), DRAWS[:4]), strict=False):
        rows = np.arange(70).repeat(weights)
        model.fit([view[rows] for view in VIEWS], Y[rows], COVARIATES[rows])
        for m in range(2):
            assert len(solution.features[m])
            np.testing.assert_array_equal(np.flatnonzero(model.theta_[m]), solution.features[m])
            np.testing.assert_allclose(model.theta_[m][solution.features[m]], solution.theta[m][0], atol=1e-5)


def test_held_out_rows_do_not_reach_a_folds_coefficients():
    training, solver = np.arange(70) % 5 > 0, cd.MTCoReg().model.solver(cd.Point(0.5, (0.12, 0.12)), True)

    def spoil(values):
        values = values.copy()
        values[~training] = (50 * RNG.standard_normal(values[~training].shape)).clip(-100, 100)
        return values

    (clean,), (spoiled,) = (
        fit(solver, [training]),
        fit(solver, [training], map(spoil, VIEWS), spoil(Y), spoil(COVARIATES)),
    )
    assert_same([clean], [spoiled])


@pytest.mark.parametrize("gamma", [0.0, 0.5, 0.9])
def test_a_fits_route_does_not_depend_on_its_batch_the_budget_or_the_storage(gamma, tmp_path):
    solver = cd.MTCoReg().model.solver(cd.Point(gamma, (0.15, 0.15)), True)
    together = fit(solver, DRAWS)
    assert_same(together[:3], [fit(solver, [each])[0] for each in DRAWS[:3]])
    on_disk = [Columns(DiskMatrix(view.T.shape, view.dtype, tmp_path), [(0, view.T)]) for view in VIEWS]
    problems = [Problem(solver, Rows(each, COVARIATES), Y) for each in DRAWS]
    assert_same(together, list(Workspace(on_disk, budget=300_000).solve(problems)))


@pytest.mark.parametrize("model", [cd.MTCoReg(0.5), cd.SparseCCA(components=2)], ids=["proposals", "sums"])
def test_no_bit_of_a_fit_depends_on_its_batch_or_on_helping_threads(model):
    views, y = planted(1, subjects=70, widths=(17_000, 9_000))
    views, solver = [Columns.of(view) for view in views], model.model.solver(cd.Point(0.5, (0.15, 0.06)), True)
    solver = solver if model.model.predicts else model.model.solver(cd.Point(1.0, (0.04, 0.05)), False)
    problems, threads = [Problem(solver, Rows(each, COVARIATES), y) for each in DRAWS[:18]], set()
    together = solve(views, problems)
    assert_same(together[:2], [solve(views, [each])[0] for each in problems[:2]])
    assert_same(together[5:14], solve(views, problems[5:14]))
    assert_same(together, solve(views, problems, lambda: threads.add(get_ident()), Helpers(lambda: 3)))
    assert len(threads) > 1


def test_helpers_are_lent_once_and_come_back_after_an_error():
    helpers, both = Helpers(lambda: 1), Barrier(2, timeout=60)

    def work(items):
        both.wait()
        inner = helpers.share(list, "ab")
        both.wait()
        return inner

    assert helpers.share(work, "abc") == [[["a", "b"]]] * 2
    with pytest.raises(ZeroDivisionError):
        helpers.share(lambda items: [1 / item for item in items], [1, 0, 1])
    assert helpers.free() == 1
