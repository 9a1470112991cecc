"""What a job is, and the workspace in which a worker does its part of one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.solvers.batch import Problem, Solution, solve
from coreg_dask.solvers.columns import Columns, Storage
from coreg_dask.solvers.sharing import NO_HELPERS, Helpers

Arrays = dict[str, np.ndarray]
"""A job's results. Those of consecutive items are joined along the first axis."""

FITS_IN_BATCH = 100
"""Enough to make the scans' products efficient, and few enough to keep several workers busy."""
_NARROWEST = 25


class Job(Protocol):
    """Numbered items of work, each of which depends on its number alone.

    Items are cut into batches to suit the cluster, so the joined results must be the same, bit for bit, for any cut.

    A job is a dataclass, and its fields name its checkpoints. A field that only sets how many items there are has
    `compare=False`, so that a longer job finds the checkpoints of a shorter one.
    """

    @property
    def items(self) -> int: ...
    @property
    def batch(self) -> int:
        """About the most items for one task. If it is 1, `run` is never given more."""

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays: ...


class Single:
    """For jobs that are one task."""

    items = batch = 1


class Fits:
    """For jobs whose items are fits. A worker's idle threads help with a batch of them."""

    batch = FITS_IN_BATCH


Execute = Callable[[str, Job, Design], Arrays]
"""Does a whole job under a name: on a cluster, or inside one task with `Workspace.execute`."""
Executor = Callable[[Sequence[str], np.ndarray], Execute]
"""Gives the means to execute jobs on these views, for the subjects at these positions in the study."""


@dataclass(frozen=True)
class Workspace:
    """The views as a worker holds them, and the memory that it may spend on fits."""

    views: Sequence[Columns]
    budget: float = np.inf
    """The bytes that fits in progress may take."""
    check_cancelled: Callable[[], None] = lambda: None
    """Called between steps; raises if the task is no longer wanted."""
    storage: Callable[[tuple[int, int], np.dtype], Storage] = np.empty
    """Makes room for a further view."""
    helpers: Helpers = NO_HELPERS

    def given(self, design: Design) -> Workspace:
        """The same views, with their gaps filled from this design's covariates."""
        if not design.covariates.size or not any(view.gaps.any() for view in self.views):
            return self
        return replace(self, views=[view.given(design.rows().basis) for view in self.views])

    def solve(self, problems: Sequence[Problem]) -> Iterator[Solution]:
        """Solve as many at a time as the budget allows. A fit's result does not depend on the others."""
        vectors = 4 * max(len(problem.rows.basis) for problem in problems) + 24 * len(self.views)
        each = 4 * sum(view.width for view in self.views) + 4 * vectors * self.views[0].subjects
        parts = np.clip(np.ceil(len(problems) * each / self.budget), 1, len(problems))
        for part in np.array_split(np.arange(len(problems)), int(parts)):
            yield from solve(self.views, [problems[i] for i in part.tolist()], self.check_cancelled, self.helpers)

    def execute(self, name: str, job: Job, design: Design) -> Arrays:
        """Do a whole job here. Batches are larger than on a cluster, so that more fits share each scan."""
        step = 5 * job.batch
        return join(
            job.run(self, design, range(job.items)[start : start + step]) for start in range(0, job.items, step)
        )


def batches(job: Job, taken: Iterable[range] = (), threads: int = 1) -> list[range]:
    """Cut the items that lie outside `taken` into batches, as wide as they can be if each thread is to get as many."""
    edges = [0, *sorted(edge for items in taken for edge in (items.start, items.stop)), job.items]
    gaps = [range(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]
    # A few items beyond a whole batch join it: on their own they would pay for whole scans.
    left, widest, found = sum(map(len, gaps)), job.batch + job.batch // 5, []
    for gap in gaps:
        rounds = -(-left // (threads * widest))
        width = -(-left // (threads * rounds))
        count = -(-len(gap) // width)
        found += [gap[len(gap) * k // count : len(gap) * (k + 1) // count] for k in range(count)]
    return found


def ways_to_cut(job: Job, threads: Sequence[int]) -> int:
    """Into how many equal parts to cut a job, for workers with so many threads each.

    Narrow batches each pay for whole scans, so a worker's threads share a wide one.
    """
    ways = min(sum(threads), job.items // _NARROWEST) if isinstance(job, Fits) else sum(threads)
    return max(ways, len(threads), 1)


def join(parts: Iterable[Arrays]) -> Arrays:
    pieces: dict[str, list[np.ndarray]] = {}
    for part in parts:
        for name, values in part.items():
            pieces.setdefault(name, []).append(values)
    return {name: np.concatenate(values) for name, values in pieces.items()}
