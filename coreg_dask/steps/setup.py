"""What all the steps of an analysis share."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import InputError
from coreg_dask.models.base import Model, ModelDescription
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Executor, Job
from coreg_dask.settings import Settings
from coreg_dask.steps.population import Population, Relatedness
from coreg_dask.store.meta import ViewMeta


@dataclass(frozen=True, eq=False)
class Setup:
    """What was analysed, and how. Every record refers to one."""

    settings: Settings
    model: ModelDescription
    cohort: Cohort
    relatedness: Relatedness
    study_metas: Mapping[str, ViewMeta]
    """The features of the analysed views, and of a view that only serves to estimate ancestry."""

    @property
    def metas(self) -> dict[str, ViewMeta]:
        return {view: self.study_metas[view] for view in self.settings.views}

    def view(self, name: str) -> str:
        """The name of an analysed view, however it is capitalised."""
        return find_view(self.settings.views, name)

    def warnings(self) -> Iterator[str]:
        yield from self.cohort.warnings
        for view, meta in self.metas.items():
            if meta.geometry.get("handedness_known") is False:
                yield f"Left and right are unknown in {view}: its files do not record them, so x may have either sign."


@dataclass(frozen=True, eq=False)
class Context:
    """What a step is given to do its work."""

    setup: Setup
    model: Model
    executor: Executor
    population: Population

    @property
    def design(self) -> Design:
        return self.setup.cohort.design

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    def execute(self, name: str, job: Job, design: Design | None = None) -> Arrays:
        """Do a job on the analysed views and subjects."""
        return self.executor(self.settings.views, self.setup.cohort.keep)(name, job, design or self.design)


@dataclass(frozen=True)
class Convergence:
    fits: int | None
    """None for the permutations of a run of format 1, which did not count them."""
    unconverged: int

    @classmethod
    def of(cls, converged: np.ndarray) -> Convergence:
        return cls(converged.size, int(np.count_nonzero(~converged)))

    def warnings(self, step: str) -> list[str]:
        text = (
            f"In {step}, {self.unconverged:,} of the fits did not converge. Such fits count as they stood. A higher "
            "`max_iter` gives them longer."
        )
        return [text] * bool(self.unconverged)


def find_view(views: Iterable[str], name: str) -> str:
    known = {view.lower(): view for view in views}
    if name.lower() not in known:
        raise InputError(f"There is no view {name!r}. The views are {', '.join(known.values())}.")
    return known[name.lower()]
