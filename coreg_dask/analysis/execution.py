"""Executes jobs on a cluster, with a progress bar, and for a run commits each batch as it arrives."""

import sys
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from coreg_dask.cluster.fanout import Fanout
from coreg_dask.cluster.preflight import check_cluster
from coreg_dask.cluster.supply import Supply
from coreg_dask.progress import progress_bar
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Execute, Job, batches, join
from coreg_dask.store.run import RunStore, read_batch
from coreg_dask.store.run_owner import Owner
from coreg_dask.store.study import Study


class Execution:
    def __init__(
        self,
        client: Any,
        study: Study,
        keep: np.ndarray,
        *,
        progress: bool,
        store: RunStore | None = None,
        owner: Owner | None = None,
    ) -> None:
        self.client, self.study, self.keep = client, study, keep
        self.progress, self.store, self.owner = progress, store, owner
        self._fanouts: list[Fanout] = []

    def __call__(self, views: Sequence[str]) -> Execute:
        supply = Supply.of(self.study, views, self.keep)
        self._fanouts.append(Fanout(self.client, supply, self.owner.check if self.owner else lambda: None))
        return partial(self._execute, self._fanouts[-1])

    def check(self, views: Sequence[str]) -> None:
        check_cluster(self.client, Supply.of(self.study, views, self.keep))

    def release(self) -> None:
        for fanout in self._fanouts:
            fanout.release()

    def _execute(self, fanout: Fanout, stage: str, job: Job, design: Design) -> Arrays:
        stored = self.store.finished(stage) if self.store else {}
        plan = batches(job, stored)
        parts = {items: read_batch(stored[items]) for items in plan if items in stored}
        missing = [items for items in plan if items not in parts]
        show = self.progress and job.items > 1 and bool(missing)
        if self.progress and missing and not fanout.has_workers():
            print("The cluster has no workers. Waiting for one to join.", file=sys.stderr)
        results = fanout.results(stage, job, design, missing)
        with closing(results), progress_bar(f"{stage:<12}", job.items, show=show) as advance:
            advance(done := sum(map(len, parts)))
            if self.owner and missing:
                self.owner.report(stage=stage, done=done, total=job.items)
            for items, arrays in results:
                parts[items], done = arrays, done + len(items)
                if self.store and self.owner:
                    self.owner.check()
                    self.store.commit(stage, items, arrays)
                    self.owner.report(done=done)
                advance(len(items))
        return join(parts[items] for items in plan)
