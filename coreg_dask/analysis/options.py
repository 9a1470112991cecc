"""Turns options as users give them into checked settings, before any work starts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coreg_dask.association.kinship import RelatedPairs
from coreg_dask.design.cohort import Cohort, phenotype
from coreg_dask.design.kinship_files import read_kinship
from coreg_dask.errors import InputError
from coreg_dask.models import MODELS
from coreg_dask.models.base import Model
from coreg_dask.settings import OPTIONS, Settings, check_option, marked
from coreg_dask.steps.ancestry import genotype_view
from coreg_dask.steps.population import exclusions
from coreg_dask.steps.setup import find_view
from coreg_dask.steps.tuning import Grid
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.study import Study

_MOST_POINTS = 2_000


def settings_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the settings from a call's arguments. One of None is left at its default."""
    return {name: value for name, value in arguments.items() if name in OPTIONS and value is not None}


@dataclass(frozen=True, eq=False)
class Choices:
    """A call's checked options."""

    settings: Settings
    model: Model
    pairs: RelatedPairs | None
    """From the kinship file, if one was given."""

    def metas(self, study: Study) -> dict[str, ViewMeta]:
        """Of the analysed views, and of the one that ancestry comes from."""
        metas = study.every_meta()
        return {view: metas[view] for view in (*self.settings.views, genotype_view(metas)) if view}


def prepare(
    study: Study, options: Mapping[str, Any], *, tune: bool = True, every_view: bool = True
) -> tuple[Choices, Cohort]:
    """Check a call's settings against the study. Unless it is to `tune`, an unset gamma or lam takes one value.

    The cohort is what the phenotypes alone give, which is enough to find mistakes by.
    """
    if not isinstance(study, Study):
        raise InputError(f"Expected a Study, from `open_study` or `Study.from_arrays`; got {type(study).__name__}.")
    options, samples = dict(options), study.phenotypes()
    estimator = options.pop("model", Settings.model)
    model = as_model(estimator).with_options(
        **{name: options.pop(name) for name in marked("of_model") if name in options}
    )
    for name, value in options.items():
        check_option(name, value)
    options |= _columns(samples, options)
    views = options["views"] = _views(study, as_names("views", options.get("views", ())))
    cohort = Cohort.of(samples, Settings(**options), exclusions(study.present, Settings(**options), every_view))
    pairs = None
    if (file := options.get("kinship")) is not None:
        if not isinstance(file, str | os.PathLike):
            raise InputError(f'`kinship` takes the path of a KING or GCTA file, or "none"; got {file!r}.')
        options["kinship"] = "none" if str(file).lower() == "none" else Path(file).name
        pairs = None if options["kinship"] == "none" else read_kinship(Path(file), samples.index)
    options |= {
        "positive": cohort.outcome and cohort.outcome.positive,
        "categorical": [
            name
            for name in options["covariates"]
            if name in options["categorical"] or (samples[name].dtype.kind != "f" and name not in options["linear"])
        ],
        "gamma": _gammas(model, options.get("gamma", _own(estimator, "gamma")), len(views), "outcome" in options, tune),
        "lam": _lams(model, options.get("lam"), _own(estimator, "lam"), len(views), tune),
    }
    settings = Settings(**Settings(model=model.name, **model.options, **options).as_dict())
    _check(settings, model, cohort, study.meta)
    return Choices(settings, model, pairs), cohort


def _columns(samples: pd.DataFrame, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that name phenotypes, spelled as the study spells them."""
    found: dict[str, Any] = {
        name: phenotype(samples, _name(name, options[name])) for name in ("outcome", "groups") if name in options
    }
    for name in ("covariates", "categorical", "linear"):
        found[name] = [phenotype(samples, each) for each in as_names(name, options.get(name, ()))]
    if both := set(found["categorical"]) & set(found["linear"]):
        raise InputError(f"{min(both)!r} is named in both `categorical` and `linear`.")
    found["covariates"] = list(dict.fromkeys(found["covariates"] + found["categorical"] + found["linear"]))
    for name in {"missing", "real"} & options.keys():
        if not isinstance(options[name], Mapping):
            raise InputError(f"`{name}` takes values for each phenotype, as in `{name}={{'score': ['999']}}`.")
        values = {phenotype(samples, column): map(str, _grid(name, each)) for column, each in options[name].items()}
        if unused := values.keys() - set(Settings(**found).columns):
            raise InputError(
                f"`{name}` names {min(unused)!r}, which is neither the outcome, a covariate nor the groups."
            )
        found[name] = {column: sorted(set(each)) for column, each in values.items()} or None
    return found


def _check(settings: Settings, model: Model, cohort: Cohort, metas: Mapping[str, ViewMeta]) -> None:
    if model.logistic and not cohort.design.binary:
        raise InputError("The logistic loss needs an outcome of two classes. Name one class with `positive`.")
    if settings.genotype_pcs and not any(meta.kind == "genotypes" for meta in metas.values()):
        raise InputError("`genotype_pcs` needs a view of genotypes, and the study has none.")
    if settings.max_false is not None and not model.selects:
        raise InputError(
            f"`max_false` cannot be met by {model.title}, which keeps every feature. Use a sparse `model`."
        )
    if settings.scheme == "pairs" and (settings.resamples % 2 or settings.resamples < 4):
        raise InputError(f"Half-samples come in pairs, so `resamples` must be even, from 4; got {settings.resamples}.")
    if (size := Grid.of(model, settings).size) > _MOST_POINTS:
        raise InputError(f"The grid has {size:,} points, and the limit is {_MOST_POINTS:,}.")


def as_model(given: Any) -> Model:
    if isinstance(given, str):
        if given.lower() not in MODELS:
            raise InputError(f"`model` must be one of {', '.join(MODELS)}; got {given!r}.")
        return MODELS[given.lower()]()
    if not isinstance(model := getattr(given, "model", given), Model):
        raise InputError(f"Expected a model's name, a Model, or an estimator such as MTCoReg(); got {given!r}.")
    if MODELS.get(model.name, type(model)) is not type(model):
        raise InputError(f"{type(model).__name__} has the name of a built-in model, {model.name!r}. Give it its own.")
    return model


def _own(estimator: Any, name: str) -> Any:
    """An estimator's gamma or lam. A model has neither."""
    return None if isinstance(estimator, Model | str) else estimator.point_options()[name]


def _name(option: str, name: Any) -> str:
    if not isinstance(name, str | Integral):
        raise InputError(f"`{option}` goes by name, not by value: expected text, and got {type(name).__name__}.")
    return str(name)


def as_names(option: str, names: Any) -> list[str]:
    """Iterating over a DataFrame would give names, and silently leave its values aside."""
    several = np.iterable(names) and not isinstance(names, str | pd.DataFrame | Mapping)
    return [_name(option, name) for name in (names if several else [names])]


def _grid(option: str, given: Any) -> list[Any]:
    if not (values := list(given) if np.iterable(given) and not isinstance(given, str | Mapping) else [given]):
        raise InputError(f"The grid of `{option}` is empty.")
    return values


def _views(study: Study, names: list[str]) -> list[str]:
    views = [find_view(study.meta, name) for name in names] or list(study.meta)
    if len(set(views)) < len(views):
        raise InputError(f"A view is named twice in {', '.join(views)}.")
    return views


def _gammas(model: Model, given: Any, views: int, has_outcome: bool, tune: bool) -> list[float] | None:
    """None stands for the model's default grid."""
    gammas = sorted({model.check_gamma(value, views, has_outcome) for value in _grid("gamma", given)})
    if not has_outcome and model.predicts:
        return gammas
    return None if (given is None and tune) or gammas == model.default_gammas(views, has_outcome) else gammas


def _lams(model: Model, given: Any, own: Any, views: int, tune: bool) -> list[list[float]] | None:
    """A list is a grid. A tuple of numbers is one point with a penalty for each view, as it is for the estimators."""
    if given is None:
        return None if own is None and tune else [list(model.check_lam(own, views))]
    per_view = isinstance(given, tuple) and all(isinstance(each, Real) for each in given)
    if per_view and len(given) not in (1, views):
        raise InputError(
            f"A tuple gives `lam` one penalty for each of the {views} views, and got {len(given)}. A grid is a list."
        )
    values = [given] if per_view else _grid("lam", given)
    return [list(lam) for lam in sorted({model.check_lam(value, views) for value in values}, reverse=True)]


def untuned(options: Mapping[str, Any]) -> dict[str, Any]:
    """Put the grid that a `best_model` was chosen from in place of its point, which would flatter a test."""
    if not (grids := searched(options["model"])):
        return dict(options)
    own = settings_among(options["model"].point_options() | grids)
    return own | dict(options) | {"model": options["model"].model}


def searched(model: Any) -> dict[str, Any]:
    """The grids that a `best_model` was chosen from. Any other model has none."""
    return model.searched() if hasattr(model, "searched") and not isinstance(model, type) else {}
