import pytest

import coreg_dask as cd


@pytest.fixture(scope="module")
def simulation():
    """A strong signal in siblings of two ancestries. The first 100 SNPs that carry none are made constant."""
    made = cd.simulate(160, 400, 500, seed=1, planted=(2, 2), loading=0.7, confounding=0.5, family_size=2)
    made.views["snps"][:, (made.source["snps"] < 0).nonzero()[0][:100]] = 1
    return made


@pytest.fixture(scope="module")
def study(simulation):
    return simulation.study()


@pytest.fixture(scope="module")
def design(client):
    columns = {"outcome": "score", "covariates": ["age", "ancestry"], "groups": "family"}
    return columns | {"client": client, "progress": False}


@pytest.fixture(scope="module")
def pairs(study, design):
    return cd.stability(cd.MTCoReg(gamma=0.5, lam=0.12), study, scheme="pairs", **design)
