"""The data under a null hypothesis: an outcome or views that are shuffled, with the covariates' part left in place."""

from dataclasses import replace

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import exchange
from coreg_dask.resampling.jobs import Workspace
from coreg_dask.solvers.columns import Columns


def permute_outcome(design: Design, rng: np.random.Generator | None) -> Design:
    """Freedman and Lane's scheme. The covariates' part is not added back, since every fit would take it out again."""
    assert design.outcome is not None
    residuals = design.rows().residual(design.outcome)
    return replace(
        design, outcome=residuals if rng is None else residuals[exchange(design.families, rng, design.sites)]
    )


def permute_views(workspace: Workspace, design: Design, rng: np.random.Generator | None) -> Workspace:
    """Permute the rows of every view but the widest, in the orthogonal complement of the covariates."""
    if rng is None:
        return workspace
    widest = max(workspace.views, key=lambda view: view.width)
    reflect = Reflection(design.rows().basis)
    views = [
        view if view is widest else _permuted(workspace, view, reflect, reflect.exchange(design, rng))
        for view in workspace.views
    ]
    return replace(workspace, views=views)


class Reflection:
    """A Householder reflection that moves all that the covariates explain into the values of a few subjects.

    The other subjects' values are then free of the covariates, and can be permuted. Each changes only a little, so
    relatives still resemble each other, and families can be exchanged whole.
    """

    def __init__(self, basis: np.ndarray) -> None:
        self.pivots = np.argsort(-np.square(basis).sum(axis=0).round(9), kind="stable")[: len(basis)]
        left, _, right = np.linalg.svd(basis[:, self.pivots])
        normals = (left @ right).T @ basis
        normals[np.arange(len(basis)), self.pivots] += 1
        self.normals = np.linalg.qr(normals.T)[0]

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return columns - 2 * (columns @ self.normals) @ self.normals.T

    def exchange(self, design: Design, rng: np.random.Generator) -> np.ndarray:
        order = np.arange(design.subjects)
        free = np.delete(order, self.pivots)
        order[free] = free[exchange(design.families[free], rng, None if design.sites is None else design.sites[free])]
        return order


def _permuted(workspace: Workspace, view: Columns, reflect: Reflection, order: np.ndarray) -> Columns:
    def permute(here: slice) -> np.ndarray:
        centred = (view.values(here) - view.mean[here, None]) * view.shrink[here, None]
        return reflect(reflect(centred)[:, order])

    room = workspace.storage((view.width, view.subjects), np.dtype(np.float32))
    return Columns(room, ((here.start, permute(here)) for here in view.slices()))
