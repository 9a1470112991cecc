"""The leading principal components of the genotypes, which serve as covariates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Single, Workspace
from coreg_dask.settings import Settings
from coreg_dask.solvers.prediction import LinearScore
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.spectrum import principal_weights
from coreg_dask.steps.setup import Context
from coreg_dask.store.meta import ViewMeta


@dataclass(frozen=True, eq=False)
class Ancestry:
    view: str
    components: Annotated[np.ndarray, "subject, component"]
    projection: LinearScore
    """Gives new subjects their components."""


def ancestry_view(settings: Settings, metas: Mapping[str, ViewMeta]) -> str | None:
    """The first view of genotypes among those analysed, or else in the study."""
    views = [view for view in (*settings.views, *metas) if metas[view].kind == "genotypes"]
    return views[0] if settings.genotype_pcs else None


def estimate_ancestry(context: Context) -> Ancestry | None:
    if (view := ancestry_view(context.settings, context.setup.study_metas)) is None:
        return None
    execute = context.executor([view], context.setup.cohort.keep)
    arrays = execute("ancestry", PrincipalComponents(context.settings.genotype_pcs), context.design)
    return Ancestry(view, arrays["components"], LinearScore.from_arrays(arrays, "score"))


@dataclass(frozen=True)
class PrincipalComponents(Single):
    count: int

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        view, none = workspace.views[0], np.empty((design.subjects, 0))
        rows = Rows(np.ones(design.subjects), none)
        weights = principal_weights(view, rows, self.count)
        if len(weights) < self.count:
            raise InputError(f"The genotypes have only {len(weights)} principal components. Lower `genotype_pcs`.")
        features = np.flatnonzero(weights.any(axis=0))
        score = LinearScore.of(view, rows, features, weights[:, features])
        return {"components": score(view.values, none).T, **score.arrays("score")}
