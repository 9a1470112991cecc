"""A worker under Dask's nanny reuses freed memory during our tasks, and only then."""

import os
import subprocess
import sys

FAULTS = """
import resource, numpy as np
from coreg_dask.cluster.allocator import reusing_freed_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(50):
        np.ones(1 << 17)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

first = faults()
with reusing_freed_memory():
    with reusing_freed_memory():
        pass
    during = faults()
print(first, during, faults())
"""


def test_page_faults_fall_during_tasks_and_the_setting_is_restored():
    nanny = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    first, during, after = map(int, subprocess.check_output([sys.executable, "-c", FAULTS], env=nanny).split())
    assert during < first / 10 and after > first / 2
