"""Executes jobs on a cluster, with a progress bar, and for a run keeps each batch as it arrives."""

import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

import coreg_dask
from coreg_dask.cluster.fanout import Fanout
from coreg_dask.cluster.task_data import TaskData
from coreg_dask.progress import progress_bar
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Execute, Job, batches, join
from coreg_dask.store.checkpoints import Checkpoints
from coreg_dask.store.run_owner import Owner
from coreg_dask.store.study import Study


class Execution:
    def __init__(self, client: Any, study: Study, *, progress: bool, owner: Owner | None = None) -> None:
        """With the `owner` of a run, batches are kept in its store, and those that are there are not repeated."""
        self.client, self.study, self.progress, self.owner = client, study, progress, owner
        self._fanouts: dict[tuple[str, ...], Fanout] = {}

    def __call__(self, views: Sequence[str], keep: np.ndarray) -> Execute:
        data = TaskData.of(self.study, views, keep)
        watch = self.owner.check if self.owner else lambda: None
        return partial(
            self._execute, self._fanouts.setdefault(tuple(data.keys), Fanout(self.client, data, watch)), views
        )

    def release(self) -> None:
        for fanout in self._fanouts.values():
            fanout.release()

    def _execute(self, fanout: Fanout, views: Sequence[str], name: str, job: Job, design: Design) -> Arrays:
        parts = {}
        if owner := self.owner:
            inputs = coreg_dask.__version__, self.study.fingerprint, views, fanout.data.keep, design, job
            parts = (checkpoints := Checkpoints(owner.store, name, *inputs)).read()
        plan = batches(job, parts)
        missing = [items for items in plan if items not in parts]
        show = self.progress and job.items > 1 and bool(missing)
        if self.progress and missing and not fanout.has_workers():
            print("The cluster has no workers. Waiting for one to join.", file=sys.stderr)
        results = fanout.results(name, job, design, missing)
        with closing(results), progress_bar(f"{name:<12}", job.items, show=show) as advance:
            advance(done := job.items - sum(map(len, missing)))
            if owner and missing:
                owner.report(stage=name, done=done, total=job.items)
            for items, arrays in results:
                parts[items], done = arrays, done + len(items)
                if owner:
                    owner.check()
                    checkpoints.write(items, arrays)
                    owner.report(done=done)
                advance(len(items))
        return join(parts[items] for items in plan)
