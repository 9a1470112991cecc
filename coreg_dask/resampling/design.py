"""The per-subject arrays of an analysis. They are small, and travel with each task."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from coreg_dask.solvers.rows import Rows

_PURPOSES = "folds", "bootstrap", "pairs", "permutation", "association"


@dataclass(frozen=True, eq=False)
class Design:
    outcome: Annotated[np.ndarray | None, "subject"]
    covariates: Annotated[np.ndarray, "subject, covariate"]
    families: Annotated[np.ndarray, "subject"]
    """Numbered from 0. Unrelated subjects are families of one."""
    binary: bool = False
    """The outcome is 0 or 1, and draws are stratified by it."""
    seed: int = 0
    sites: Annotated[np.ndarray | None, "subject"] = None
    """Numbered from 0. Subjects are permuted only within their site, since sites may differ in their noise."""
    classes: Annotated[np.ndarray | None, "subject"] = None
    """Where one of several classes is set against the rest, each subject's own. Draws are stratified by these."""
    training: Annotated[np.ndarray | None, "subject"] = None
    """Inside an outer fold, the subjects who may be looked at."""
    outer: int = 0
    """The number of that outer fold, from 1. It gives the inner folds a random stream of their own."""

    @property
    def subjects(self) -> int:
        return len(self.families)

    @property
    def active(self) -> np.ndarray:
        return np.ones(self.subjects, bool) if self.training is None else self.training

    def subset(self, kept: np.ndarray) -> Design:
        """The design of the subjects whom `kept` marks."""
        given = {name: getattr(self, name) for name in ("outcome", "covariates", "sites", "classes")}
        parts = {name: values[kept] for name, values in given.items() if values is not None}
        return replace(self, **parts, families=np.unique(self.families[kept], return_inverse=True)[1])

    def rows(self, weights: np.ndarray | None = None) -> Rows:
        return Rows(self.active if weights is None else weights, self.covariates)

    def random(self, purpose: str, number: int = 0) -> np.random.Generator:
        """Each draw has a stream of its own, so that it is the same whoever makes it and however many follow."""
        return np.random.default_rng([_PURPOSES.index(purpose), self.outer, number, self.seed])
