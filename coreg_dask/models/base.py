"""What the steps and the report need to know of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Workspace
from coreg_dask.settings import Settings, check_option, marked
from coreg_dask.solvers.batch import Problem, Solver
from coreg_dask.solvers.canonical import RidgeCanonical
from coreg_dask.solvers.marginal import Marginal
from coreg_dask.solvers.prediction import LinearScore

# The default grid of lam, as shares of lambda max, which is the least lam that selects nothing.
_HIGHEST, _LOWEST, _STEPS = 0.9, 0.12, 10
_EXTENSIONS, _STEPS_IN_EXTENSION = 3, 2


class Point(NamedTuple):
    """A place on a model's grid.

    Attributes
    ----------
    gamma : float
        The weight of agreement between the views, from 0 to 1.
    lam : tuple of float
        The penalty of each view.
    """

    gamma: float
    lam: tuple[float, ...]

    @property
    def penalty(self) -> float | tuple[float, ...]:
        """lam as users give it: one number where the views share it."""
        return self.lam[0] if len(set(self.lam)) == 1 else self.lam

    @property
    def text(self) -> str:
        """lam as the command line takes it."""
        return ":".join(f"{lam:.10g}" for lam in np.atleast_1d(self.penalty))

    @classmethod
    def rounded(cls, gamma: float, lam: Any) -> Point:
        """Keep six digits, so that a lam copied from a table is the very one that was fitted."""
        return cls(gamma, tuple(float(f"{value:.6g}") for value in lam))


@dataclass(frozen=True)
class ModelDescription:
    """A model's properties as plain data. A run stores them, so it can be read where its model is not installed."""

    name: str
    title: str
    predicts: bool
    selects: bool
    has_gamma: bool
    components: int
    logistic: bool
    method: str
    """The sentence for the methods paragraph."""
    references: list[str]


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A way to fit views, which `run` and the single steps can tune and resample.

    A subclass needs a `name`, a `title` and a `solver`. It then counts as a sparse regression without a gamma, and is
    tuned below the lasso's lambda max. Declare any parameters as fields of a frozen dataclass.

    Attributes
    ----------
    name, title : str
        What settings and tables call the model, and what sentences do.
    references : tuple of str
        The works that the report lists for it.
    predicts : bool
        Whether it fits an outcome. Otherwise it only relates the views, as CCA does.
    selects : bool
        Whether its fits are sparse, so that selection frequencies mean something.
    gammas : tuple of float
        The default grid of gamma.
    default_lam : float
        The penalty where none is given and nothing is tuned.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    references: ClassVar[tuple[str, ...]] = ()
    predicts: ClassVar[bool] = True
    selects: ClassVar[bool] = True
    gammas: ClassVar[tuple[float, ...]] = (0.0,)
    default_lam: ClassVar[float] = 0.1
    lams_in_grid: ClassVar[int] = _STEPS

    @abstractmethod
    def solver(self, point: Point, has_outcome: bool) -> Solver:
        """Return what fits the model at this point."""

    def grid(self, workspace: Workspace, design: Design, gammas: Sequence[float]) -> list[list[Point]]:
        """Return the default points, in rounds. Tuning takes a further round while its best lam is the lowest yet."""
        rows, views, target = design.rows(), workspace.views, design.outcome
        if target is None:  # The fit will start from ridge CCA, whose score then stands in for the outcome.
            (start,) = workspace.solve([Problem(RidgeCanonical((1.0,) * len(views), 1), rows, None)])
            score = LinearScore.of(views[0], rows, start.features[0], start.theta[0])
            target = score(views[0].reader(), design.covariates)[0]
        (best,) = workspace.solve([Problem(Marginal((1,) * len(views)), rows, target)])
        correlation, spread = np.abs(np.concatenate(best.alpha)).max(initial=0) or 1.0, rows.outcome(target)[1]
        tops = {gamma: correlation * self.lambda_max(gamma, len(views), spread) for gamma in gammas}
        steps = np.arange(_STEPS + _EXTENSIONS * _STEPS_IN_EXTENSION)
        shares = _HIGHEST * (_LOWEST / _HIGHEST) ** (steps / (_STEPS - 1))
        return [
            [Point.rounded(gamma, [top * share] * len(views)) for gamma, top in tops.items() for share in part]
            for part in np.split(shares, steps[_STEPS::_STEPS_IN_EXTENSION])
        ]

    def lambda_max(self, gamma: float, views: int, spread: float) -> float:
        """Return the least lam that selects nothing, divided by the highest correlation of a feature with the outcome.

        `spread` is the outcome's standard deviation.
        """
        return 1.0

    def method(self, gammas: Sequence[float], views: int, has_outcome: bool) -> str:
        """Return the sentence for the methods paragraph."""
        return f"We fitted {self.title}."

    def title_at(self, point: Point) -> str:
        """Return the model's title at a point where it may reduce to another, as MT-CoReg does to the lasso."""
        return self.title

    def coefficient_names(self, point: Point) -> list[str]:
        """Return those of "alpha" and "theta" that mean something at this point."""
        return ["alpha" if self.predicts else "theta"]

    def needs_aligning(self, has_outcome: bool) -> bool:
        """Say whether theta comes with arbitrary signs, so that refits must be turned to match the full fit."""
        return not self.predicts

    @property
    def symmetric(self) -> bool:
        """Whether negating theta in every view at once gives an equally good fit, even with an outcome."""
        return False

    def lasso(self, point: Point) -> Model | None:
        """Return the lasso to refit beside the model at this point, where the comparison tells something."""
        return None

    def check_gamma(self, given: Any, views: int, has_outcome: bool) -> float:
        """Return a valid gamma for such data. None stands for the model's default."""
        if self.predicts and not has_outcome:
            raise self._needs_outcome()
        if given is not None and (not self.has_gamma or given not in self.gammas):
            raise InputError(f"There is no gamma {given!r} in {self.title}. Leave `gamma` out.")
        return float(self.gammas[0] if given is None else given)

    def check_lam(self, given: Any, views: int) -> tuple[float, ...]:
        """Return a valid penalty for each view, from one number or one for each. None stands for the default."""
        try:
            lam = np.array(self.default_lam if given is None else given, float).ravel()
        except TypeError, ValueError:
            raise InputError(f"`lam` must be a number, or one for each view; got {given!r}.") from None
        if len(lam) not in (1, views):
            raise InputError(f"`lam` must be one number, or one for each of the {views} views; got {len(lam)}.")
        if not np.isfinite(lam).all() or lam.min() < 0 or (lam.min() == 0 and self.predicts):
            raise InputError(f"`lam` must be {'above' if self.predicts else 'at least'} 0 and finite; got {given!r}.")
        return tuple(np.broadcast_to(lam, views).tolist())

    def default_gammas(self, views: int, has_outcome: bool) -> list[float]:
        """Return the values of gamma to tune over for such data."""
        only = self.check_gamma(None, views, has_outcome)
        return list(self.gammas) if views > 1 else [only]

    @property
    def has_gamma(self) -> bool:
        return len(self.gammas) > 1

    @property
    def options(self) -> dict[str, Any]:
        """The model's values of `loss`, `tol` and the like, with the defaults for those that it lacks."""
        return {name: getattr(self, name, getattr(Settings, name)) for name in marked("of_model")}

    @property
    def logistic(self) -> bool:
        return self.options["loss"] == "logistic"

    def with_options(self, **options: Any) -> Self:
        """Return the model with other parameters. One that it lacks is refused, unless it is at its default."""
        own = {each.name for each in fields(self)}
        for name, value in options.items():
            check_option(name, value)
            if name not in own and value != getattr(Settings, name):
                raise InputError(
                    f"`{name}={value!r}` is not for {self.title}. Leave it out, or choose another `model`."
                )
        if not isinstance(tol := options.get("tol", Settings.tol), Real) or not 1e-10 <= float(tol) <= 0.1:
            raise InputError(f"`tol` must lie between 1e-10 and 0.1; got {tol!r}.")
        return replace(self, **{name: options[name] for name in options.keys() & own})

    def describe(self, gammas: Sequence[float], views: int, has_outcome: bool) -> ModelDescription:
        return ModelDescription(
            name=self.name,
            title=self.title,
            predicts=self.predicts,
            selects=self.selects,
            has_gamma=self.has_gamma and any(gammas),
            components=int(self.options["components"]),
            logistic=self.logistic,
            method=self.method(gammas, views, has_outcome),
            references=list(self.cites(gammas)),
        )

    def cites(self, gammas: Sequence[float]) -> Sequence[str]:
        """Return the works behind the model as it was tuned."""
        return self.references

    def _needs_outcome(self) -> InputError:
        # scikit-learn's checks look for the first words.
        return InputError(
            f"{self.title.removeprefix('the ')} requires y to be passed, but the target y is None: name an `outcome`. "
            "Only CCA, and MT-CoReg at gamma 1, relate two or more views without one."
        )
