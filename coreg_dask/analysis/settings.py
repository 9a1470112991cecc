"""Every choice in an analysis, checked before any work starts, in a form that JSON holds."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import InputError
from coreg_dask.resampling.grids import GAMMAS, Grid
from coreg_dask.solvers.recipe import Point, Recipe, check_choice, check_count
from coreg_dask.store.study import Study

THRESHOLD = 0.9
_LIMITS = {"folds": (2, 1_000), "resamples": (1, 100_000), "permutations": (0, 100_000), "genotype_pcs": (0, 100)}
_MOST_POINTS = 2_000


class DesignOptions(TypedDict, total=False):
    """What every call that resamples takes, besides its own options."""

    outcome: str | None
    positive: object
    """The level of the outcome to set against the rest."""
    covariates: str | Sequence[str]
    categorical: str | Sequence[str]
    """Covariates whose numbers are codes for categories."""
    groups: str | None
    """The column of families, which stay together in every fold, draw and permutation."""
    views: str | Sequence[str]
    genotype_pcs: int
    seed: int


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    views: list[str]
    gamma: list[float]
    lam: list[list[float]] | None = None
    outcome: str | None = None
    positive: str | None = None
    covariates: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    groups: str | None = None
    genotype_pcs: int = 0
    folds: int = 10
    scheme: str = "bootstrap"
    seed: int = 0
    # The rest only add work or change how it is read, so they may differ when a run is resumed.
    resamples: int = 100
    threshold: float | None = None
    max_false: float | None = None
    permutations: int = 0
    nested: bool = False
    path: bool = False

    def __post_init__(self) -> None:
        for name, (least, most) in (_LIMITS | {"seed": (0, 2**63 - 1)}).items():
            check_count(name, getattr(self, name), least, most)
            object.__setattr__(self, name, int(getattr(self, name)))
        for name in ("nested", "path"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        check_choice("scheme", self.scheme, ("bootstrap", "pairs"))
        check_rule(self.threshold, self.max_false, self.scheme)
        if self.max_false is not None and self.recipe.model == "rcca":
            raise InputError("Ridge CCA keeps every feature, so --max-false cannot be met. Use --model scca.")
        if self.scheme == "pairs" and (self.resamples % 2 or self.resamples < 4):
            raise InputError(f"Half-samples come in pairs, so resamples must be even, from 4; got {self.resamples}.")
        if self.grid.size > _MOST_POINTS:
            raise InputError(f"The grid has {self.grid.size:,} points, and the limit is {_MOST_POINTS:,}.")

    @classmethod
    def of(cls, study: Study, model: Any, *, tune: bool = True, **options: Any) -> tuple["Settings", Cohort]:
        """From a model's name or an estimator, and options as users give them. An option of None is left unset."""
        if not isinstance(study, Study):
            raise InputError(f"Expected a Study, from `open_study` or `Study.from_arrays`; got {type(study).__name__}.")
        options = {name: value for name, value in options.items() if value is not None}
        own = {each.name: options.pop(each.name) for each in fields(Recipe) if each.name in options}
        if unknown := options.keys() - {each.name for each in fields(cls)}:
            raise TypeError(f"There is no option {min(unknown)!r}.")
        if not isinstance(model, str) and not isinstance(getattr(model, "recipe", None), Recipe):
            raise InputError(f"Expected a model's name or an estimator such as MTCoReg(); got {model!r}.")
        recipe = replace(Recipe(model.lower()) if isinstance(model, str) else model.recipe, **own)
        views = _views(study, _listed("views", options.pop("views", ())))
        check_count("genotype_pcs", options.get("genotype_pcs", 0), *_LIMITS["genotype_pcs"])
        cohort = Cohort.of(
            study.samples,
            **{name: _name(name, options[name]) for name in ("outcome", "groups") if name in options},
            **{name: _listed(name, options.get(name, ())) for name in ("covariates", "categorical")},
            **{name: options[name] for name in ("positive", "seed", "genotype_pcs") if name in options},
        )
        if recipe.logistic and not cohort.design.binary:
            raise InputError("The logistic loss needs an outcome of two classes. Name one class with --positive.")
        if options.get("genotype_pcs") and not any(meta.kind == "genotypes" for meta in study.meta.values()):
            raise InputError("--genotype-pcs needs a view of genotypes, and the study has none.")
        options |= {
            "outcome": cohort.outcome and cohort.outcome.name,
            "positive": cohort.outcome and cohort.outcome.positive,
            "covariates": [each.name for each in cohort.covariates],
            "categorical": [each.name for each in cohort.covariates if each.levels is not None],
            "groups": cohort.groups,
            "gamma": _gammas(recipe, model, options.get("gamma"), len(views), cohort.outcome is not None, tune),
            "lam": _lams(recipe, model, options.get("lam"), len(views), tune),
        }
        return cls(recipe, views, **options), cohort

    def cohort(self, samples: pd.DataFrame) -> Cohort:
        names = "outcome", "positive", "covariates", "categorical", "groups", "seed"
        return Cohort.of(samples, **{name: getattr(self, name) for name in names})

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for name in (self.outcome, *self.covariates, self.groups) if name))

    @property
    def grid(self) -> Grid:
        lams = None if self.lam is None else tuple(map(tuple, self.lam))
        return Grid(self.recipe, len(self.views), tuple(self.gamma), lams)

    @property
    def point(self) -> Point | None:
        """The grid's only point, if there is nothing to tune."""
        return Point(self.gamma[0], tuple(self.lam[0])) if self.lam and self.grid.size == 1 else None

    def as_dict(self) -> dict[str, Any]:
        values = json.loads(json.dumps(asdict(self), default=lambda number: number.item()))
        return values.pop("recipe") | values

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Settings":
        values = dict(values)
        return cls(Recipe(**{each.name: values.pop(each.name) for each in fields(Recipe)}), **values)

    def differences(self, other: "Settings") -> list[str]:
        """What would make the other's fits useless for these settings."""
        ours, theirs = self.as_dict(), other.as_dict()
        fixed = list(ours)[: list(ours).index("resamples")]
        return [f"{name} is {theirs[name]} there and {ours[name]} now" for name in fixed if ours[name] != theirs[name]]


def check_rule(threshold: float | None, max_false: float | None, scheme: str) -> None:
    if threshold is not None and max_false is not None:
        raise InputError("Give --threshold or --max-false, not both: the second sets the first.")
    if threshold is not None and not (isinstance(threshold, Real) and 0 < threshold <= 1):
        raise InputError(f"The threshold is a frequency above 0 and up to 1, such as 0.9; got {threshold!r}.")
    if max_false is not None and not (isinstance(max_false, Real) and 0 < max_false < np.inf):
        raise InputError(f"--max-false is a number above 0, such as 1; got {max_false!r}.")
    if max_false is not None and scheme != "pairs":
        raise InputError(
            'The bound of --max-false does not hold for the bootstrap. Use --scheme pairs (scheme="pairs").'
        )


def _name(option: str, name: Any) -> Any:
    if not isinstance(name, str | Integral):
        raise InputError(f"{option} goes by name, not by value: expected text, and got {type(name).__name__}.")
    return str(name)


def _listed(option: str, names: Any) -> Any:
    """Iterating over a DataFrame would give names, and silently leave its values aside."""
    several = np.iterable(names) and not isinstance(names, str | pd.DataFrame | Mapping)
    return [_name(option, name) for name in (names if several else [names])]


def _grid(option: str, given: Any) -> list[Any]:
    if not (values := list(given) if np.iterable(given) and not isinstance(given, str | Mapping) else [given]):
        raise InputError(f"The grid of {option} is empty.")
    return values


def find_view(views: Iterable[str], name: str) -> str:
    known = {view.lower(): view for view in views}
    if name.lower() not in known:
        raise InputError(f"There is no view {name!r}. The views are {', '.join(known.values())}.")
    return known[name.lower()]


def _views(study: Study, names: list[str]) -> list[str]:
    views = [find_view(study.meta, name) for name in names] or list(study.meta)
    if len(set(views)) < len(views):
        raise InputError(f"A view is named twice in {', '.join(views)}.")
    return views


def _gammas(recipe: Recipe, model: Any, given: Any, views: int, has_outcome: bool, tune: bool) -> list[float]:
    given = getattr(model, "gamma", None) if given is None else given
    if given is None and tune and views > 1 and has_outcome and recipe.model in ("mtcoreg", "coreg"):
        return list(GAMMAS)
    return sorted({recipe.gamma(value, views, has_outcome) for value in _grid("gamma", given)})


def _lams(recipe: Recipe, model: Any, given: Any, views: int, tune: bool) -> list[list[float]] | None:
    """A list is a grid. A tuple with one number for each view is one point, as it is for the estimators."""
    if given is None:
        own = getattr(model, "lam", None)
        return None if own is None and tune else [list(recipe.lam(own, views))]
    per_view = isinstance(given, tuple) and len(given) == views and all(isinstance(each, Real) for each in given)
    values = [given] if per_view else _grid("lam", given)
    return [list(lam) for lam in sorted({recipe.lam(value, views) for value in values}, reverse=True)]
