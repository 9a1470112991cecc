import numpy as np
import pandas as pd
import pytest

import coreg_dask as cd


@pytest.fixture(scope="module")
def views():
    rng = np.random.default_rng(0)
    trait = np.linspace(-2, 2, 60)
    return {name: rng.normal(size=(60, 8)) + np.outer(trait, np.arange(8) < 2) for name in ("a", "b")}


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(1)
    age, site = rng.normal(40, 9, 60).round(1), rng.integers(1, 4, 60)
    score = np.linspace(-2, 2, 60) + 0.05 * age + (site == 2) + 0.5 * rng.normal(size=60)
    columns = {"score": score, "age": age, "site": site, "ill": (score > np.quantile(score, 0.6)).astype(int)}
    return pd.DataFrame(columns, [f"s{number:02d}" for number in range(60)])


@pytest.fixture(scope="module")
def study(views, samples):
    """Makes the study with further or other phenotypes."""
    return lambda **columns: cd.Study.from_arrays(views, samples.assign(**columns))
