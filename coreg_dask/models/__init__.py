"""The models. Each is one object that knows its solver, its default grid, its properties and what to cite."""

from coreg_dask.models.base import Model
from coreg_dask.models.canonical import RidgeCCAModel, SparseCCAModel
from coreg_dask.models.regression import CoRegModel, LassoModel, MTCoRegModel

_BUILT_IN: list[type[Model]] = [MTCoRegModel, CoRegModel, LassoModel, SparseCCAModel, RidgeCCAModel]
MODELS = {model.name: model for model in _BUILT_IN}
