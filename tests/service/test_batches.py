"""How jobs are cut into batches, and that no result depends on it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import coreg_dask as cd
from coreg_dask.analysis.execution import Execution
from coreg_dask.analysis.options import prepare
from coreg_dask.analysis.pipeline import begin, take_steps
from coreg_dask.cluster.clients import ClusterChoice
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Single, Workspace, batches, join, ways_to_cut
from coreg_dask.resampling.rules import FixedThreshold
from coreg_dask.solvers.columns import Columns
from coreg_dask.steps.stability import Refits
from coreg_dask.store.checkpoints import Checkpoints
from tests.service.harness import PATIENCE


def items_of(ranges):
    return sorted(item for each in ranges for item in each)


@pytest.mark.parametrize(
    ("items", "threads", "widths"),
    [(101, 1, [50, 51]), (101, 2, [50, 51]), (101, 8, [12] * 3 + [13] * 5), (3, 8, [1] * 3), (1000, 4, [50] * 20)],
)
def test_each_thread_gets_as_many_batches_and_they_are_as_wide_as_can_be(items, threads, widths):
    assert sorted(map(len, batches(SimpleNamespace(items=items, batch=50), threads=threads))) == widths


@pytest.mark.parametrize(("threads", "ways"), [([], 1), ([2], 2), ([16], 4), ([1] * 8, 8), ([8] * 8, 8)])
def test_a_workers_threads_share_wide_batches_of_fits_but_take_other_items_each_for_itself(threads, ways):
    assert ways_to_cut(Refits(None, None, None, "", 100), threads) == ways
    assert ways_to_cut(SimpleNamespace(items=101), threads) == max(sum(threads), 1)


@given(st.sets(st.integers(0, 200)), st.sampled_from([1, 6, 50]), st.integers(1, 40))
def test_batches_hold_each_missing_item_once(edges, batch, threads):
    taken = [range(*pair) for pair in zip(sorted(edges)[::2], sorted(edges)[1::2], strict=False)]
    found = batches(SimpleNamespace(items=200, batch=batch), taken[::-1], threads)
    assert items_of([*found, *taken]) == list(range(200))
    assert all(1 <= len(each) <= 1.2 * batch for each in found)


@given(st.sets(st.tuples(st.integers(0, 20), st.integers(1, 9)), max_size=7))
def test_checkpoints_of_any_ranges_are_used_as_fully_as_they_can_be(tmp_path_factory, places):
    checkpoints = Checkpoints(str(tmp_path_factory.mktemp("store")), "job")
    for each in (written := [range(start, start + size) for start, size in places]):
        checkpoints.write(each, {"item": np.array(each)})
    choices = (items_of(chosen) for count in range(len(written) + 1) for chosen in combinations(written, count))
    most = max(len(items) for items in choices if len(set(items)) == len(items) and max(items, default=0) < 25)
    found = items_of(arrays["item"] for arrays in checkpoints.read(25).values())
    assert len(set(found)) == len(found) == most


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coreg_dask.AnalysisWarning")
@pytest.mark.parametrize(
    ("options", "jobs"),
    [
        ({"outcome": "score", "gamma": 0.5, "null_draws": 19, "path": True, "permutations": 2}, {"Tests", "PathFits"}),
        ({"outcome": "high", "gamma": 0.5, "loss": "logistic", "null_draws": 0, "scheme": "pairs"}, set()),
        ({"model": "scca", "components": 2, "permutations": 2}, {"Permutations"}),
    ],
    ids=["regression", "logistic", "aligned"],
)
def test_no_job_depends_on_how_its_items_are_cut(options, jobs):
    data, seen = cd.simulate(90, 100, 4000, planted=(1, 1), loading=0.7, family_size=3), set()
    samples = data.samples.assign(high=data.samples["score"] > 0)
    study = cd.Study.from_arrays(data.views, samples, features={"snps": data.snps})

    def executor(views, keep):
        def execute(name, job, design):
            workspace = Workspace([Columns.of(data.views[view][keep]) for view in views]).given(design)
            cuts = dict.fromkeys(tuple(batches(job, threads=threads)) for threads in (1, job.items))
            wide, *narrow = (join(job.run(workspace, design, items) for items in cut) for cut in cuts)
            for other in narrow:
                seen.add(type(job).__name__)
                assert other.keys() == wide.keys()
                for key, values in wide.items():
                    assert (other[key].dtype, other[key].shape) == (values.dtype, values.shape), (name, key)
                    assert other[key].tobytes() == values.tobytes(), (name, key)
            return wide

        return execute

    choices, _ = prepare(study, {"covariates": "age", "lam": [0.2, 0.3], "folds": 2, "resamples": 6} | options)
    with threadpool_limits(1):
        take_steps(begin(choices, study, study.phenotypes(), executor), FixedThreshold(0.9), [], None)
    assert seen >= {"FoldFits", "Refits", *jobs}


class Turn(Single):
    """Reports the limits on BLAS's threads once it is told to end."""

    begun, may_end = ([threading.Event() for _ in range(2)] for _ in range(2))

    def __init__(self, number):
        self.number = number

    def run(self, workspace, design, items):
        self.begun[self.number].set()
        assert self.may_end[self.number].wait(PATIENCE)
        return {"limits": np.array(blas_limits()), "thread": np.array([threading.get_ident()])}


def blas_limits():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_two_threads_take_turns_at_limiting_blas(simulation, monkeypatch):
    """The first task ends while the second goes on, so the thread that lifts the limit is not the one that set it."""
    monkeypatch.setattr("coreg_dask.cluster.embedded.CPU_COUNT", 2)
    study, design = simulation.study(), Design(None, np.empty((80, 0)), np.arange(80))
    with threadpool_limits(3), ClusterChoice().connect() as client, ThreadPoolExecutor(2) as pool:
        calls, found, before = [], [], blas_limits()  # A BLAS built without threads, as SCS's is, stays at 1.
        for number in range(2):
            execution = Execution(client, study, progress=False)
            calls.append(pool.submit(execution(["snps"], np.arange(80)), "turn", Turn(number), design))
            assert Turn.begun[number].wait(PATIENCE)
        for number in range(2):
            Turn.may_end[number].set()
            found.append(calls[number].result(PATIENCE))
        execution.release()
        assert found[0]["thread"] != found[1]["thread"]
        assert {*found[0]["limits"], *found[1]["limits"]} == {1}
        assert blas_limits() == before and 3 in before
