import signal

import pytest

import coreg_dask as cd
from tests.service.harness import OPTIONS, WITH_LOCI, Cluster, Gate, Processes, files, tables

# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def simulation():
    return cd.simulate(subjects=80, voxels=600, snps=600, planted=(2, 2), loading=0.7)


@pytest.fixture(scope="session")
def study(simulation, tmp_path_factory):
    return simulation.study().save(tmp_path_factory.mktemp("study") / "study.zarr").address


@pytest.fixture(scope="session")
def finished(study, tmp_path_factory):
    """The folder of an undisturbed run."""
    folder = tmp_path_factory.mktemp("undisturbed")
    frequency = cd.run(study, folder, progress=False, **OPTIONS).stability.frequency["snps"]
    assert frequency.nunique() > 10
    return folder


@pytest.fixture(scope="session")
def expected(finished):
    return tables(finished)


@pytest.fixture(scope="session")
def with_loci(study, tmp_path_factory):
    """The files of an undisturbed run that also seeks loci."""
    cd.run(study, folder := tmp_path_factory.mktemp("with loci"), progress=False, **WITH_LOCI)
    return files(folder)


@pytest.fixture
def processes(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("logs")) as started:
        yield started


@pytest.fixture
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))


@pytest.fixture
def own_cluster(processes, gate):
    """A cluster with no workers yet, for a test to break."""
    with Cluster(processes, gate) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Processes(folder) as started, Cluster(started, Gate(folder)) as cluster:
        cluster.add_workers(2)
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Two workers that the tests of a module share."""
    shared_cluster.gate.set()
    return shared_cluster
