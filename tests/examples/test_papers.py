"""Each of the papers' experiments, at a tiny size."""

from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

pytestmark = pytest.mark.filterwarnings("ignore:lam .* leaves view")


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return import_module


def test_the_auc_of_a_selection_is_scikit_learns(script):
    rng = np.random.default_rng(0)
    truth, weights = rng.normal(size=(2, 2, 30)) * (rng.random((2, 2, 30)) < 0.4)
    expected = roc_auc_score(truth.ravel() != 0, np.abs(weights.ravel()))
    assert script("common").selection_auc(truth, weights) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["MT-CoReg", "CoReg"])
def test_a_share_of_one_is_where_selection_begins(name, script):
    common, (views, y, *_) = script("common"), script("zille_toy").generate(0)
    for share in (0.99, 1.01):
        fit = common.MODELS[name](0.25, common.penalty(name, 0.25, share, views, y)).fit(list(views), y)
        assert np.any(fit.alpha_) == (share < 1)


def test_toy(script):
    means = script("zille_toy").experiment(draws=10)[0]["correlated", "mean"]
    assert means[0.25, "MT-CoReg"] > means[0.25, "CoReg"] > 0.5
    assert means[0, "MT-CoReg"] == means[0, "CoReg"]


def test_a_script_prints_its_table_and_saves_its_figure(script, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["zille_toy.py", "-o", str(tmp_path)])
    script("common").main(partial(script("zille_toy").experiment, draws=2), "zille_toy.py", None)
    assert "MT-CoReg" in capsys.readouterr().out
    assert (tmp_path / "zille_toy.png").read_bytes().startswith(b"\x89PNG")


def test_simulation(script):
    table = script("zille_simulation").experiment(draws=3, unscaled_draws=2, shares=[0.4])[0]
    assert table.loc["correlation 0.3", "true_correlation"].mean() == pytest.approx(0.3, abs=0.1)
    found = table.loc["unscaled"].loc["MT-CoReg", "correlated"]
    assert found[0.75, 0.4] > found[0, 0.4] + 0.03


def test_cv_curves(script):
    table = script("zille_cv_curves").experiment(250, 300, folds=2, gammas=[0.5, 1], shares=[0.5, 0.25])[0]
    assert table.loc[("MT-CoReg", 0.5), "rss"] < 0.9
    assert table.loc[("MT-CoReg", 1), "rss"] == pytest.approx(1)
    assert table["highest_correlation"].min() > 0.4


def test_classification(script):
    errors = script("zille_classification").experiment(250, 300, folds=2, gammas=[0.5])[0]["error"]
    assert errors.shape == (3, 2)
    assert 5 < errors.min(axis=None) <= errors.max(axis=None) < 42


def test_sparse_cca_cases(script):
    table = script("boutte_cases").experiment(side=8, voxels=100, genes=200, draws=1, folds=2)[0]
    copies = table.loc["copy number", "first draw"]
    assert copies["true_voxels"] > 90
    assert copies["true_genes"] > 5 * max(copies["false_genes"], 1)
