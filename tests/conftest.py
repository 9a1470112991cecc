import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets with known answers."""
    if "COREG_TEST_DATA" not in os.environ:
        pytest.skip("COREG_TEST_DATA does not name the folder of public test data")
    return Path(os.environ["COREG_TEST_DATA"])
