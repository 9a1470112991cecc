"""Values that are no measurements."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import coreg_dask as cd
from coreg_dask.cli import main
from coreg_dask.design.cohort import Cohort
from coreg_dask.settings import Settings

pytestmark = pytest.mark.usefixtures("client")
RNG = np.random.default_rng(0)
NEAR_30, HOURS, COUNTS = RNG.normal(30, 5, 200).round(1), RNG.integers(4, 11, 200), RNG.poisson(3, 200)
QUICK = {"lam": 0.2, "folds": 3, "resamples": 2, "null_draws": 99, "progress": False}


def cohort(values, name="y", **options):
    table = pd.DataFrame({name: values}).pipe(
        lambda each: each.astype(float) if each[name].dtype.kind in "iu" else each
    )
    return Cohort.of(table, Settings(outcome=name, **options))


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((NEAR_30, [code] * 4) for code in (888, 777, -818, 999, -9, 99)),
        (NEAR_30, [999]),
        (NEAR_30, [-818, 777, 888, 888]),
        (NEAR_30, [4321, 4321]),
        (HOURS, [-1, -1, -3]),
        (COUNTS, [-1, -1, -3]),
        (COUNTS % 2, [-1, -3]),
        (COUNTS % 2, [-9] * 5),
        (1 + COUNTS % 2, [0] * 9),
    ],
)
def test_codes_stop_the_analysis_until_they_are_declared(values, codes):
    column, declared = np.append(values, codes), {"y": [str(code) for code in sorted(set(codes))]}
    with pytest.raises(cd.InputError, match=f"for {len(codes)} of") as refusal:
        cohort(column)
    assert f"`missing={declared}`" in str(refusal.value)
    assert len(cohort(column, missing=declared).keep) == 200 and len(cohort(column, real=declared).keep) == len(column)


@pytest.mark.parametrize("seed", range(20))
def test_honest_skewed_data_pass(seed):
    rng = np.random.default_rng(seed)
    columns = (
        rng.poisson(2, 300),
        rng.negative_binomial(1, 0.1, 300),
        rng.lognormal(0, 1.5, 300).round(),
        rng.normal(0, 3, 300).round(),
    )
    for values in (
        *columns,
        rng.integers(-2, 3, 300),
        rng.integers(-1, 2, 300),
        rng.integers(0, 3, 300),
        rng.integers(1, 10, 300),
        rng.normal(100, 15, 300).round(),
    ):
        assert len(cohort(values).keep) == 300


def test_the_traits_of_the_mice_pass(data):
    traits = pd.read_csv(data / "mouse_hs1940/bglr_pheno.csv").select_dtypes("number")
    assert len([cohort(traits[name], name) for name in traits if traits[name].nunique() > 1]) > 25


def test_an_unknown_status_never_makes_a_control():
    status = ["AD"] * 10 + ["CN"] * 10 + ["MCI"] * 5
    for word in ("NONE", "Unknown", "[Not Available]", "Prefer not to answer", "don't know", "N/A"):
        assert len(cohort([*status, word, word], positive="AD").keep) == 25
    for word in ("None", "-9", "--"):
        with pytest.raises(cd.InputError, match=f"holds {word} for 2"):
            cohort([*status, word, word], positive="AD")
    assert len(cohort([*status, "NONE"], positive="AD", real={"y": ["NONE"]}).keep) == 26
    with pytest.raises(cd.InputError, match="holds 0 for 10"):
        cohort([0, 1, 2] * 10, "PHENO1", positive="2")


def test_the_command_names_the_option_that_then_works(tmp_path):
    y = np.append(NEAR_30, [888] * 4)
    x = np.random.default_rng(1).normal(size=(204, 5)) + np.where(y < 100, y / 5, 6)[:, None] * (np.arange(5) == 0)
    study = cd.Study.from_arrays({"x": x}, pd.DataFrame({"my score": y, "age": np.append(-1, y[1:] % 7)})).save(
        tmp_path / "s"
    )
    words = ["run", study.address, "-o", tmp_path / "run", "--outcome", "my score", "--lam=0.2", "--resamples=2", "-q"]
    assert "give --missing 'my score=888'" in CliRunner().invoke(main, map(str, words)).output
    assert not (tmp_path / "run").exists()
    said = CliRunner().invoke(main, [*map(str, words), "--missing", "my score=888"]).output
    assert "my score is predicted" in said and "4 who lack my score" in said
    with pytest.raises(cd.InputError, match="'age' holds -1"):
        cd.associate(study, outcome="my score", covariates="age", missing={"my score": 888})


def test_one_map_on_another_scale_is_named_and_decides_nothing(tmp_path):
    data = cd.simulate(100, 400, 20, planted=(2, 1), loading=0.7)
    maps = data.views["voxels"] * np.where(data.samples["site"] == "east", 3, 1)[:, None]
    maps[7] *= 1000
    study = cd.Study.from_arrays({"voxels": maps}, data.samples)
    with pytest.warns(cd.AnalysisWarning, match="Subject 'sub-00007' is on another scale in voxels"):
        result = cd.run(study, tmp_path, outcome="score", covariates="site", **QUICK)
    assert result.cohort.dropped["subject"].tolist() == ["sub-00007"] and result.association.found("voxels")
    assert (
        "sub-00007" in (tmp_path / "private.tsv").read_text()
        and "sub-00007" not in (tmp_path / "report.html").read_text()
    )
    assert not cd.associate(study, outcome="score", covariates="site", keep_outliers=True, progress=False).found(
        "voxels"
    )
