"""Executes jobs on a cluster, with a progress bar, and for a run keeps each batch as it arrives."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

import coreg_dask
from coreg_dask.cluster.fanout import Fanout, release_views
from coreg_dask.cluster.monitor import Monitor
from coreg_dask.cluster.task_data import TaskData
from coreg_dask.progress import progress_bar
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Execute, Job, join
from coreg_dask.store.checkpoints import Checkpoints
from coreg_dask.store.run_owner import Owner
from coreg_dask.store.study import Study


class Execution:
    def __init__(self, client: Any, study: Study, *, progress: bool, owner: Owner | None = None) -> None:
        """With the `owner` of a run, batches are kept in its store, and those that are there are not repeated."""
        self.study, self.progress, self.owner = study, progress, owner
        self.monitor = Monitor(client, owner)
        self._keys: set[str] = set()

    def __call__(self, views: Sequence[str], keep: np.ndarray) -> Execute:
        data = TaskData.of(self.study, views, keep)
        self._keys.update(data.keys)
        return partial(self._execute, data, views)

    def release(self) -> None:
        release_views(self.monitor, self._keys)

    def _execute(self, data: TaskData, views: Sequence[str], name: str, job: Job, design: Design) -> Arrays:
        parts = {}
        if owner := self.owner:
            inputs = coreg_dask.__version__, self.study.fingerprint, views, data.keep, design, job
            parts = (checkpoints := Checkpoints(owner.store, name, *inputs)).read(job.items)
        if (done := sum(map(len, parts))) < job.items:
            results = Fanout(self.monitor, data, name, job, design, parts).results()
            show = self.progress and job.items > 1
            with closing(results), progress_bar(f"{name:<12}", job.items, show=show) as advance:
                advance(done)
                if owner:
                    owner.report(stage=name, done=done, total=job.items)
                for items, arrays in results:
                    parts[items], done = arrays, done + len(items)
                    if owner:
                        owner.check()
                        checkpoints.write(items, arrays)
                        owner.report(done=done)
                    advance(len(items))
        return join(parts[items] for items in sorted(parts, key=lambda items: items.start))
