"""A mistaken option gets a short message before anything is started or written."""

import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import coreg_dask as cd
from coreg_dask.cli import main


@pytest.fixture(scope="module")
def stored(study, tmp_path_factory):
    return study(family=np.arange(60) // 10).save(tmp_path_factory.mktemp("options") / "study")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--outcome scor", "Did you mean 'score'"),
        ("--outcome ''", "no column ''"),
        ("--covariates age,sight", "no column 'sight'"),
        ("--categorical centre", "no column 'centre'"),
        ("--groups kin", "no column 'kin'"),
        ("--groups family", "10 folds need as many groups"),
        ("--positive high", "no level 'high'"),
        ("--views a,c", "no view 'c'"),
        ("--views a,A", "named twice"),
        ("--views a --gamma 0.5", "one view"),
        ("--views a --model scca", "at least two views"),
        ("--model pls", "--model must be one of"),
        ("--model lasso --gamma 0.5", "the lasso is gamma 0"),
        ("--model scca --gamma 0.5", "no gamma"),
        ("--model coreg --loss logistic", "not for CoReg"),
        ("--model coreg --init ridge", "not for CoReg"),
        ("--loss logistic", "two classes"),
        ("--components 2", "--components 2 is not for MT-CoReg"),
        ("--model scca --components 0", "components must be"),
        ("--gamma 1.5", "from 0 to 1"),
        ("--gamma nan", "from 0 to 1"),
        ("--gamma 0.1,0.2:0.3", "from 0 to 1"),
        ("--gamma half", "not a list of numbers"),
        ("--lam 0", "above 0"),
        ("--lam -1", "above 0"),
        ("--lam inf", "finite"),
        ("--lam 0.1:0.2:0.3", "each of the 2 views"),
        ("--folds 1", "folds must be"),
        ("--folds 61", "61 folds need as many subjects"),
        ("--tol 0", "tol must"),
        ("--tol nan", "tol must"),
        ("--max-iter 0", "--max-iter must"),
        ("--resamples 0", "resamples must"),
        ("--scheme pairs --resamples 7", "must be even"),
        ("--threshold 90", "up to 1"),
        ("--threshold nan", "up to 1"),
        ("--max-false 1", "--scheme pairs"),
        ("--max-false 0 --scheme pairs", "above 0"),
        ("--max-false 1 --threshold 0.9 --scheme pairs", "not both"),
        ("--model rcca --max-false 1 --scheme pairs", "keeps every feature"),
        ("--permutations -1", "permutations must"),
        ("--seed -1", "seed must"),
        ("--genotype-pcs -1", "--genotype-pcs must"),
        ("--genotype-pcs 2", "needs a view of genotypes"),
        ("--genotype-pcs 58", "too many for 60 subjects"),
        ("--model rcca --tol 0.01", "--tol 0.01 is not for ridge CCA"),
        ("--outcome age", "--outcome takes one value, and got 'score' and 'age'"),
        ("--lam 0.1 --lam 0.2", "--lam takes one value"),
        ("--workers 0", "workers"),
        ("--workers 1 --memory-limit lots", "lots"),
    ],
)
def test_on_the_command_line(options, message, stored, tmp_path):
    arguments = ["run", stored.address, "-o", str(tmp_path / "run"), *shlex.split(options)]
    arguments[4:4] = [] if options in ("--outcome scor", "--outcome ''") else ["--outcome", "score"]
    done = CliRunner().invoke(main, arguments)
    assert isinstance(done.exception, SystemExit) and done.exit_code
    assert message in done.output
    assert len(done.output) < 300
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": np.arange(60.0)}, "`outcome` goes by name"),
        ({"outcome": [1.5, 2.5]}, "`outcome` goes by name"),
        ({"outcome": None, "positive": 1}, "no `outcome`"),
        ({"outcome": None, "model": "lasso"}, "name an `outcome`"),
        ({"outcome": None}, "name an `outcome`"),
        ({"groups": pd.Series(range(60))}, "`groups` goes by name"),
        ({"covariates": pd.DataFrame({"age": range(60)})}, "`covariates` goes by name"),
        ({"covariates": np.ones((60, 2))}, "`covariates` goes by name"),
        ({"views": 0}, "no view '0'"),
        ({"model": cd.MTCoReg}, "an estimator such as"),
        ({"gamma": []}, "grid of `gamma` is empty"),
        ({"gamma": "0,0.5"}, "`gamma` must be"),
        ({"lam": {"a": 0.1, "b": 0.2}}, "`lam` must be"),
        ({"lam": np.linspace(0.1, 1, 500)}, "2,500 points"),
        ({"lam": (0.1, 0.2, 0.3)}, "A grid is a list"),
        ({"model": cd.MTCoReg(lam=[0.1, 0.2])}, "could be a grid or a penalty for each view"),
        ({"rule": 0.9}, "must be a SelectionRule"),
        ({"folds": 2.5}, "`folds` must be a whole number"),
        ({"seed": "one"}, "`seed` must"),
        ({"genotype_pcs": "two"}, "`genotype_pcs` must"),
        ({"nested": "no"}, "True or False"),
        ({"regions": "atlas.nii.gz"}, "Name the view"),
        ({"scheme": "jackknife"}, "bootstrap, pairs"),
    ],
)
def test_in_python(options, message, stored, tmp_path):
    with pytest.raises(cd.InputError, match=message):
        cd.run(stored, tmp_path / "run", **{"outcome": "score"} | options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (cd.stability, {"scheme": "pairs", "max_false": 1}, "unexpected keyword argument 'max_false'"),
        (cd.stability, {"permutations": 999}, "unexpected keyword argument 'permutations'"),
        (cd.stability, {"folds": 5}, "unexpected keyword argument 'folds'"),
        (cd.permutation_test, {"resamples": 5}, "unexpected keyword argument 'resamples'"),
        (cd.stability, {"lam": [0.1, 0.2]}, "one gamma and one lam"),
        (cd.stability_path, {"gamma": [0, 0.5]}, "one gamma"),
        (cd.cross_validate, {"nested": True}, "unexpected keyword argument 'nested'"),
    ],
)
def test_a_single_step_refuses_what_it_would_ignore(step, options, message, stored, client):
    with pytest.raises(TypeError if "keyword" in message else cd.InputError, match=message):
        step(cd.MTCoReg(), stored, outcome="score", client=client, **options)


@pytest.mark.parametrize("call", [cd.open_study, cd.open_run, cd.write_report])
def test_an_object_in_place_of_an_address(call, stored):
    with pytest.raises(cd.InputError, match=r"path or URL .* got a Study"):
        call(stored)
