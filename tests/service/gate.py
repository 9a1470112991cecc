"""A worker preload that logs each batch of refits, and holds or breaks all but the first while a file says so.

It lets a test act at a known point of a run, however fast or loaded the machine is.
"""

import os
import signal
import time
from pathlib import Path

from coreg_dask.collector import collect_less_often


def dask_setup(worker):
    collect_less_often()
    from coreg_dask.steps.stability import Refits

    folder, run = Path(os.environ["COREG_TEST_GATE"]), Refits.run

    def gated(self, workspace, design, items):
        if self.model.name != "lasso":
            with (folder / "log").open("a") as log:
                print(items.start, items.stop, os.getpid(), file=log)
            while items.start and (folder / "hold").exists():
                workspace.check_cancelled()
                time.sleep(0.02)
            if items.start and (folder / "fail").exists():
                raise FloatingPointError("broken on purpose")
            if items.start and (folder / "crash").exists():
                os.kill(os.getpid(), signal.SIGKILL)
        return run(self, workspace, design, items)

    Refits.run = gated
