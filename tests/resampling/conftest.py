import pytest

from coreg_dask.cluster.clients import Place


@pytest.fixture(scope="module")
def client():
    with Place().connect() as embedded:
        yield embedded
