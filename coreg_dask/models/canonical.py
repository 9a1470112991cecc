"""Sparse and ridge CCA, which relate the views and use no outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.models.base import Model, Point
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Workspace
from coreg_dask.settings import Settings
from coreg_dask.solvers.batch import Problem
from coreg_dask.solvers.canonical import RidgeCanonical
from coreg_dask.solvers.sparse_canonical import SparseCanonical

_PENALTIES_PER_VIEW, _PENALTIES_TOGETHER, _RIDGES = 4, 8, 9


@dataclass(frozen=True, kw_only=True)
class _CanonicalModel(Model):
    predicts, gammas = False, (1.0,)

    components: int = Settings.components

    def check_gamma(self, given: Any, views: int, has_outcome: bool) -> float:
        if views < 2:
            raise InputError("CCA needs at least two views, and got one.")
        return super().check_gamma(given, views, has_outcome)

    def _fitted(self, analysis: str) -> str:
        return f"We fitted {self.components} component{'s' * (self.components > 1)} of {analysis}."


@dataclass(frozen=True, kw_only=True)
class SparseCCAModel(_CanonicalModel):
    name, title, default_lam, lams_in_grid = "scca", "sparse CCA", 0.0, _PENALTIES_PER_VIEW**2
    references = (
        "Boutte D, Liu J (2010). Sparse canonical correlation analysis applied to fMRI and genetic data fusion. IEEE "
        "International Conference on Bioinformatics and Biomedicine, 422-426. doi:10.1109/BIBM.2010.5706603",
        "Parkhomenko E, Tritchler D, Beyene J (2009). Sparse canonical correlation analysis with application to "
        "genomic data integration. Statistical Applications in Genetics and Molecular Biology 8(1).",
    )

    tol: float = Settings.tol
    max_iter: int = Settings.max_iter

    def solver(self, point: Point, has_outcome: bool) -> SparseCanonical:
        return SparseCanonical(point.lam, self.components, self.tol, self.max_iter)

    def grid(self, workspace: Workspace, design: Design, gammas: Sequence[float]) -> list[list[Point]]:
        unpenalised = SparseCanonical((0.0,) * len(workspace.views), 1, 0.1, self.max_iter)
        (dense,) = workspace.solve([Problem(unpenalised, design.rows(), None)])
        if len(dense.theta) == 2:
            lams: Iterable[Any] = product(*(_penalties(theta[0], _PENALTIES_PER_VIEW) for theta in dense.theta))
        else:  # Every combination would be too many, so the views grow denser together.
            lams = zip(*(_penalties(theta[0], _PENALTIES_TOGETHER) for theta in dense.theta), strict=True)
        return [[Point.rounded(1.0, lam) for lam in dict.fromkeys(lams)]]

    def method(self, gammas: Sequence[float], views: int, has_outcome: bool) -> str:
        summed = ", with the covariance summed over the pairs of views" * (views > 2)
        return self._fitted(
            f"sparse canonical correlation analysis (Parkhomenko et al. 2009; Boutte and Liu 2010){summed}"
        )


@dataclass(frozen=True, kw_only=True)
class RidgeCCAModel(_CanonicalModel):
    name, title, selects, default_lam, lams_in_grid = "rcca", "ridge CCA", False, 1.0, _RIDGES
    references = ("Hotelling H (1936). Relations between two sets of variates. Biometrika 28, 321-377.",)

    def solver(self, point: Point, has_outcome: bool) -> RidgeCanonical:
        return RidgeCanonical(point.lam, self.components)

    def grid(self, workspace: Workspace, design: Design, gammas: Sequence[float]) -> list[list[Point]]:
        scale = np.array([max(1.0, view.width / design.active.sum()) for view in workspace.views])
        return [[Point.rounded(1.0, ridge * scale) for ridge in np.geomspace(100, 0.01, _RIDGES)]]

    def method(self, gammas: Sequence[float], views: int, has_outcome: bool) -> str:
        return self._fitted("canonical correlation analysis (Hotelling 1936) with a ridge penalty")


def _penalties(weights: np.ndarray, count: int) -> np.ndarray:
    """Sparse CCA's penalties that leave from a handful of these unit-length weights to about a tenth of them."""
    sizes = np.append(np.sort(np.abs(weights))[::-1], [0.0, 0.0])
    fewest, most = np.clip(len(weights) / 4, 1, 5), max(len(weights) / 10, min(len(weights), 15), 1)
    return 2 * sizes[np.geomspace(fewest, most, count).round().astype(int)]
