import os
from pathlib import Path

import pytest
from hypothesis import settings

from coreg_dask.cluster.clients import ClusterChoice
from coreg_dask.collector import collect_less_often

collect_less_often()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets with known answers."""
    if "COREG_TEST_DATA" not in os.environ:
        pytest.skip("COREG_TEST_DATA does not name the folder of public test data")
    return Path(os.environ["COREG_TEST_DATA"])


@pytest.fixture(scope="module")
def client():
    """One embedded cluster for a module's calls."""
    with ClusterChoice().connect() as embedded:
        yield embedded


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


def _forbid_skip(report):
    """CI installs every service and data set, so there a skip means that something was not tested."""
    if report.skipped and os.environ.get("COREG_TEST_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"No test may skip here. {report.longrepr[2]}"
    return report
