"""From a tuned model back to its estimator."""

from coreg_dask.errors import InputError
from coreg_dask.estimators.base import MultiView
from coreg_dask.estimators.canonical import RidgeCCA, SparseCCA
from coreg_dask.estimators.regression import CoReg, MTCoReg
from coreg_dask.models.base import Point
from coreg_dask.settings import Settings

_ESTIMATORS = {each.model_type.name: each for each in (MTCoReg, CoReg, SparseCCA, RidgeCCA)} | {"lasso": MTCoReg}


def tuned_estimator(settings: Settings, point: Point, view_weights: tuple[float, ...]) -> MultiView:
    """Return an unfitted estimator that remembers the grid, which a test of it has to search again."""
    if settings.model not in _ESTIMATORS:
        raise InputError(
            f"The model {settings.model!r} has no estimator. Pass on the tuning's `point` as gamma and lam."
        )
    estimator = _ESTIMATORS[settings.model]()
    own, values = (
        estimator.get_params(),
        settings.as_dict() | {"gamma": point.gamma, "lam": point.penalty, "view_weights": view_weights},
    )
    grids = {"gamma": [0.0] if settings.model == "lasso" else settings.gamma, "lam": settings.lam}
    estimator._chosen_from = {name: (values[name], grid) for name, grid in grids.items() if name in own}
    return estimator.set_params(**{name: values[name] for name in own.keys() & values.keys()})
