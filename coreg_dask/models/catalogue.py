"""From a recipe back to its estimator."""

from dataclasses import asdict

from coreg_dask.models.base import MultiView
from coreg_dask.models.canonical import RidgeCCA, SparseCCA
from coreg_dask.models.regression import CoReg, MTCoReg
from coreg_dask.solvers.recipe import Point, Recipe

_ESTIMATORS = {"mtcoreg": MTCoReg, "lasso": MTCoReg, "coreg": CoReg, "scca": SparseCCA, "rcca": RidgeCCA}


def estimator(recipe: Recipe, point: Point) -> MultiView:
    model = _ESTIMATORS[recipe.model]()
    values = asdict(recipe) | {"gamma": point.gamma, "lam": point.penalty}
    return model.set_params(**{name: values[name] for name in model.get_params().keys() & values.keys()})
