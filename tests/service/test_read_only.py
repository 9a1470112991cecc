"""An installation in which nothing can be written, for a user with no home, as in Apptainer."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import coreg_dask as cd
from coreg_dask.solvers.columns import _describe
from tests.service.harness import said, tables

pytestmark = pytest.mark.slow

WHERE = "from coreg_dask.solvers.columns import _describe as kernel; print(kernel.stats.cache_path)"


@pytest.fixture
def locked(tmp_path):
    """Options for a process. Root may write anywhere, so files stand where the folders would have to be made."""
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(cd.__file__).parent, tmp_path / "site/coreg_dask", ignore=ignore)
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    env = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], str(home))
    env |= {"PYTHONPATH": str(package.parent), "TMPDIR": str(tmp_path / "tmp"), "NUMBA_CACHE_DIR": ""}
    return {"env": env, "cwd": tmp_path}


def test_a_run_keeps_its_kernels_in_a_private_temporary_folder(locked, study, expected, processes, tmp_path):
    cache = Path(said(processes.start(sys.executable, "-c", WHERE, **locked)).strip())
    assert cache.parent.parent == tmp_path / "tmp" and cache.parent.stat().st_mode & 0o777 == 0o700
    shutil.copytree(_describe.stats.cache_path, cache, dirs_exist_ok=True)  # as an earlier run would have left them
    output = said(processes.run(study, tmp_path / "out", env=locked["env"] | {"NUMBA_DEBUG_CACHE": "1"}, cwd=tmp_path))
    assert f"data loaded from '{cache}" in output
    assert tables(tmp_path / "out") == expected


def test_a_folder_that_others_can_write_is_not_trusted(locked, processes, tmp_path):
    (planted := tmp_path / f"tmp/coreg-dask-kernels-{os.getuid()}").mkdir()
    planted.chmod(0o777)
    cache = Path(said(processes.start(sys.executable, "-c", WHERE, **locked)).strip())
    assert cache.parent != planted and cache.parent.parent == planted.parent
