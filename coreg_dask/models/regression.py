"""MT-CoReg, CoReg and the lasso, which share one solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from coreg_dask.errors import InputError
from coreg_dask.models.base import Model, Point
from coreg_dask.settings import Settings
from coreg_dask.solvers.alternating import Alternating

_GAMMAS, _UNTUNED_GAMMA = (0.0, 0.25, 0.5, 0.75, 0.9), 0.5
_TIBSHIRANI = (
    "Tibshirani R (1996). Regression shrinkage and selection via the lasso. Journal of the Royal Statistical Society B "
    "58, 267-288."
)
_ZILLE = (
    "Zille P, Calhoun VD, Wang YP (2018). Enforcing co-expression within a brain-imaging genomics regression "
    "framework. IEEE Transactions on Medical Imaging 37(12), 2561-2571. doi:10.1109/TMI.2017.2721301"
)
_WILMS = (
    "Wilms I, Croux C (2015). Sparse canonical correlation analysis from a predictive point of view. Biometrical "
    "Journal 57(5), 834-851."
)
_GROSS = "Gross SM, Tibshirani R (2015). Collaborative regression. Biostatistics 16(2), 326-338."


@dataclass(frozen=True, kw_only=True)
class _AlternatingModel(Model):
    tol: float = Settings.tol
    max_iter: int = Settings.max_iter

    def solver(self, point: Point, has_outcome: bool) -> Alternating:
        return Alternating(
            point.gamma,
            point.lam,
            self.tol,
            self.max_iter,
            shared=self._shares_vector(point.gamma),
            logistic=self.logistic and has_outcome,
            ridge_start=self.needs_aligning(has_outcome),
        )

    def _shares_vector(self, gamma: float) -> bool:
        """Whether one vector serves as both alpha and theta."""
        return False

    def lambda_max(self, gamma: float, views: int, spread: float) -> float:
        return self.solver(Point(gamma, ()), True).lambda_max(views, spread)

    def needs_aligning(self, has_outcome: bool) -> bool:
        return self.options["init"] == "ridge" or not has_outcome

    def title_at(self, point: Point) -> str:
        return self.title if point.gamma else LassoModel.title

    def coefficient_names(self, point: Point) -> list[str]:
        if point.gamma == 1:
            return ["theta"]
        return ["alpha", "theta"] if point.gamma and not self._shares_vector(point.gamma) else ["alpha"]

    def lasso(self, point: Point) -> Model | None:
        return LassoModel(loss=self.options["loss"], tol=self.tol, max_iter=self.max_iter) if point.gamma else None

    def check_gamma(self, given: Any, views: int, has_outcome: bool) -> float:
        alone = not self.has_gamma or views == 1
        gamma = (0.0 if alone else _UNTUNED_GAMMA) if given is None else given
        if not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
            raise InputError(f"`gamma` must be a number from 0 to 1; got {gamma!r}.")
        if not has_outcome and (gamma < 1 or alone):
            raise self._needs_outcome()
        if gamma and alone:
            cause = "one view has no other to agree with" if self.has_gamma else "the lasso is gamma 0"
            raise InputError(f"`gamma` is {gamma:g}, but {cause}. Leave it out, or use MT-CoReg with two views.")
        return float(gamma)

    def method(self, gammas: Sequence[float], views: int, has_outcome: bool) -> str:
        loss = f"with a {self.options['loss']} loss"
        if not any(gammas):
            return f"We fitted the lasso (Tibshirani 1996){' to each view' * (views > 1)}, {loss}."
        if self._shares_vector(min(gammas)):
            text = "We fitted collaborative regression (CoReg; Gross and Tibshirani 2015; Zille et al. 2018)."
        else:
            start = "ridge CCA" if self.needs_aligning(has_outcome) else "the outcome"
            text = (
                f"We fitted multi-task collaborative regression (MT-CoReg; Zille et al. 2018) {loss}, normalising the "
                f"views' scores at each turn (Wilms and Croux 2015) and starting them from {start}."
            )
        return text + " At gamma 0 it is the lasso (Tibshirani 1996)." * (0 in gammas)

    def cites(self, gammas: Sequence[float]) -> Sequence[str]:
        joint = [_GROSS if self._shares_vector(min(gammas)) else _WILMS, _ZILLE]
        return [_TIBSHIRANI] * (0 in gammas) + joint * any(gammas)


@dataclass(frozen=True, kw_only=True)
class MTCoRegModel(_AlternatingModel):
    name, title, gammas = "mtcoreg", "MT-CoReg", _GAMMAS

    loss: str = Settings.loss
    init: str = Settings.init

    @property
    def symmetric(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class CoRegModel(_AlternatingModel):
    name, title, gammas = "coreg", "CoReg", _GAMMAS

    def _shares_vector(self, gamma: float) -> bool:
        return gamma < 1  # At gamma 1 CoReg's solution is all zeros, so MT-CoReg is fitted in its place.


@dataclass(frozen=True, kw_only=True)
class LassoModel(_AlternatingModel):
    name, title = "lasso", "the lasso"

    loss: str = Settings.loss
