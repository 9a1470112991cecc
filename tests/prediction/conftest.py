import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="module")
def people():
    """The maps, calls and phenotypes of 90 subjects."""
    rng = np.random.default_rng(0)
    snps, age, site = rng.binomial(2, 0.4, (90, 20)), rng.normal(40, 9, 90), rng.choice(["east", "west"], 90)
    trait = snps[:, :3] @ [1, -1, 1]
    voxels = (rng.normal(size=(90, 60)) + np.outer(trait, np.arange(60) % 17 == 1)).astype(np.float32)
    score = trait + 0.05 * age + (site == "east") + rng.normal(size=90)
    columns = {"score": score, "ill": np.where(score > np.median(score), "yes", "no"), "age": age, "site": site}
    return voxels, snps, pd.DataFrame(columns, pd.Index([f"s{number:02d}" for number in range(90)], name="id"))
