"""A model by name, and the solver that it needs at each point of a grid."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.solvers.alternating import Alternating
from coreg_dask.solvers.batch import Method
from coreg_dask.solvers.canonical import RidgeCanonical
from coreg_dask.solvers.sparse_canonical import SparseCanonical

TITLES = {"mtcoreg": "MT-CoReg", "coreg": "CoReg", "lasso": "the lasso", "scca": "sparse CCA", "rcca": "ridge CCA"}
_LAM = {"scca": 0.0, "rcca": 1.0}


class Point(NamedTuple):
    gamma: float
    lam: tuple[float, ...]
    """One for each view."""

    @property
    def penalty(self) -> float | tuple[float, ...]:
        """lam as users give it: one number where the views share it."""
        return self.lam[0] if len(set(self.lam)) == 1 else self.lam

    @property
    def text(self) -> str:
        """lam as the command line takes it."""
        return ":".join(f"{lam:.10g}" for lam in np.atleast_1d(self.penalty))


@dataclass(frozen=True)
class Recipe:
    """All of a model but gamma and lam."""

    model: str = "mtcoreg"
    loss: str = "squared"
    init: str = "outcome"
    components: int = 1
    tol: float = 1e-4
    max_iter: int = 20_000

    def __post_init__(self) -> None:
        check_choice("model", self.model, tuple(TITLES))
        check_choice("loss", self.loss, ("squared", "logistic"))
        check_choice("init", self.init, ("outcome", "ridge"))
        check_count("components", self.components, 1, 20)
        check_count("max_iter", self.max_iter, 1)
        if not isinstance(self.tol, Real) or not 1e-10 <= float(self.tol) <= 0.1:
            raise InputError(f"tol must lie between 1e-10 and 0.1; got {self.tol!r}.")
        if self.logistic and self.model not in ("mtcoreg", "lasso"):
            raise InputError(f"The logistic loss is for MT-CoReg and the lasso, not for {self.title}.")
        if self.init == "ridge" and self.model != "mtcoreg":
            raise InputError(f"The ridge start is for MT-CoReg, not for {self.title}.")
        if self.components > 1 and not self.canonical:
            raise InputError(f"Several components are for sparse and ridge CCA, not for {self.title}.")

    @property
    def title(self) -> str:
        return TITLES[self.model]

    @property
    def canonical(self) -> bool:
        return self.model in ("scca", "rcca")

    @property
    def logistic(self) -> bool:
        return self.loss == "logistic"

    def gamma(self, given: Any, views: int, has_outcome: bool) -> float:
        """Check a value of gamma, or give the default for None."""
        if self.model == "scca" and views != 2:
            raise InputError(f"Sparse CCA relates exactly two views, and got {views}. Name the two to use.")
        if self.canonical and views < 2:
            raise InputError("Ridge CCA needs at least two views, and got one.")
        if self.canonical and given is not None:
            raise InputError(f"There is no gamma in {self.title}. Leave it out.")
        alone = self.model == "lasso" or views == 1
        gamma = (1.0 if self.canonical else 0.0 if alone else 0.5) if given is None else given
        if not isinstance(gamma, Real) or not 0 <= float(gamma) <= 1:
            raise InputError(f"gamma must be a number from 0 to 1; got {gamma!r}.")
        if not has_outcome and (gamma < 1 or alone):
            raise InputError(
                f"{self.title.removeprefix('the ')} requires y to be passed, but the target y is None: name an "
                "outcome (--outcome). Only CCA, and MT-CoReg at gamma 1, relate two or more views without one."
            )
        if gamma and alone:
            cause = "the lasso is gamma 0" if self.model == "lasso" else "one view has no other to agree with"
            raise InputError(f"gamma is {gamma:g}, but {cause}. Leave gamma out, or use MT-CoReg with two views.")
        return float(gamma)

    def lam(self, given: Any, views: int) -> tuple[float, ...]:
        """Check a penalty, one number or one for each view, or give the default for None."""
        try:
            lam = np.array(_LAM.get(self.model, 0.1) if given is None else given, float).ravel()
        except (TypeError, ValueError):
            raise InputError(f"lam must be a number, or one for each view; got {given!r}.") from None
        if len(lam) not in (1, views):
            raise InputError(f"lam must be one number, or one for each of the {views} views; got {len(lam)}.")
        if not np.isfinite(lam).all() or lam.min() < 0 or (lam.min() == 0 and not self.canonical):
            raise InputError(f"lam must be {'at least' if self.canonical else 'above'} 0 and finite; got {given!r}.")
        return tuple(np.broadcast_to(lam, views).tolist())

    def method(self, point: Point, has_outcome: bool) -> Method:
        if self.model == "scca":
            return SparseCanonical(point.lam, self.components, self.tol, self.max_iter)
        if self.model == "rcca":
            return RidgeCanonical(point.lam, self.components)
        return self.alternating(point, has_outcome)

    def alternating(self, point: Point, has_outcome: bool) -> Alternating:
        shared = self.model == "coreg" and point.gamma < 1  # CoReg at gamma 1 is trivial, and stands for MT-CoReg
        logistic, ridge = self.logistic and has_outcome, self.init == "ridge" or not has_outcome
        return Alternating(point.gamma, point.lam, shared, logistic, ridge, self.tol, self.max_iter)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def check_count(name: str, value: Any, least: int, most: float = np.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"from {least:,} to {most:,}" if most < np.inf else f"of at least {least}"
        raise InputError(f"{name} must be a whole number {limits}; got {value!r}.")
