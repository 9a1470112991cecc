"""A model and a selection rule from outside the package, through to a report."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import coreg_dask as cd
from tests.report.reading import Page, figures, files


@dataclass(frozen=True)
class SoftThreshold:
    cut: tuple[float, ...]

    def fit(self, views, rows, outcome):
        yield from ()
        y, features, alpha = rows.outcome(outcome)[0], [], []
        for view, cut in zip(views, self.cut, strict=True):
            correlation = rows.standardise(view, np.arange(view.width))[0] @ y
            features.append(np.flatnonzero(np.abs(correlation) > cut))
            alpha.append((correlation - cut * np.sign(correlation))[features[-1]])
        return cd.Solution(features, alpha, [np.zeros((1, len(each))) for each in alpha], True, 0.0, 1, 0)


@dataclass(frozen=True, kw_only=True)
class Screening(cd.Model):
    name, title, references = "screening", "marginal screening", ("A reference for screening.",)
    factor: float = 1.0

    def solver(self, point, has_outcome):
        return SoftThreshold(tuple(self.factor * lam for lam in point.lam))


class NearTheTop(cd.SelectionRule):
    references = ("A reference for the rule.",)

    def threshold(self, frequencies):
        return 0.8 * frequencies.frequency.max()

    def guarantee(self, views):
        return f"Each of the {len(views)} views keeps at least one feature."


RNG = np.random.default_rng(0)
Y = RNG.normal(size=90)
VIEWS = {name: RNG.normal(size=(90, 30)) + np.outer(Y, np.arange(30) == 3) for name in "ab"}
STUDY = cd.Study.from_arrays(VIEWS, pd.DataFrame({"y": Y}))
OPTIONS = {"outcome": "y", "folds": 3, "resamples": 10, "nested": True, "path": True, "permutations": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    cd.run(
        STUDY, folder := tmp_path_factory.mktemp("own"), model=Screening(), rule=NearTheTop(), progress=False, **OPTIONS
    )
    return folder


def test_they_reach_the_report(folder):
    result, page = cd.open_run(folder).result(), Page(folder)
    for weights, alpha in zip(result.stability.weights, result.stability.coefficients("a")[0].toarray(), strict=True):
        rows = np.arange(90).repeat(weights)
        correlation = np.corrcoef(Y[rows], VIEWS["a"][rows].T)[0, 1:]
        assert np.array_equal(alpha != 0, np.abs(correlation) > result.tuning.point.lam[0])
    assert result.thresholds == {"a": 0.8, "b": 0.8} and result.selected["b"][0] == "b_3"
    assert "The model is marginal screening" in page["answer"] and "2 views keeps at least one" in page["answer"]
    for phrase in ("We fitted marginal screening.", "A reference for screening.", "A reference for the rule."):
        assert phrase in page["methods"]
    assert "model=...,  # marginal screening" in page["call"] and "command" not in page.parts
    assert {"tuning", "features_a", "path_b", "permutations", "correlations_a.b"} <= figures(folder)


def test_the_run_is_read_where_neither_is_installed(folder, tmp_path):
    before = files(folder)
    (folder / "report.html").unlink()
    subprocess.run([sys.executable, "-P", "-m", "coreg_dask", "report", folder], cwd=tmp_path, check=True)
    assert files(folder) == before
    assert np.corrcoef(cd.predict(folder, STUDY)["prediction"], Y)[0, 1] > 0.7


def test_other_parameters_do_not_resume_it(folder):
    with pytest.raises(cd.InputError, match="the model's parameters are"):
        cd.run(STUDY, folder, model=Screening(factor=2), **OPTIONS)


@pytest.mark.slow
def test_they_reach_a_detached_run(folder, tmp_path):
    cd.submit(STUDY, tmp_path, model=Screening(), rule=NearTheTop(), **OPTIONS).result(progress=False)
    assert files(tmp_path)["selection_a.tsv"] == files(folder)["selection_a.tsv"]


def test_they_reach_the_single_steps(client):
    point = cd.cross_validate(Screening(), STUDY, outcome="y", folds=3, client=client).point
    stable = cd.stability(Screening(), STUDY, outcome="y", lam=point.lam, resamples=10, client=client)
    assert stable.selected(rule=NearTheTop())["a"][0] == "a_3"
