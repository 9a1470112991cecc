import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def subjects():
    """Two views with IDs and feature names, an outcome, and covariates of three types."""
    rng = np.random.default_rng(0)
    ids = pd.Index([f"s{number:02d}" for number in range(80)])
    trait, age, site = rng.normal(size=80), rng.normal(40, 9, 80), rng.integers(1, 4, 80)
    views = [
        pd.DataFrame(rng.normal(size=(80, width)) + np.outer(trait, np.arange(width) < 3), ids).add_prefix(name)
        for name, width in (("a", 12), ("b", 9))
    ]
    covariates = pd.DataFrame({"age": age, "sex": rng.choice(["f", "m"], 80), "site": pd.Categorical(site)}, ids)
    return views, pd.Series(trait + 0.05 * age + (site == 2) + 0.3 * rng.normal(size=80), ids), covariates
