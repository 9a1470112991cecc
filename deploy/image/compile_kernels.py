"""Fill numba's cache, by resampling every model on every type of view."""

from itertools import combinations, product

import numpy as np

import coreg_dask as cd

truth = cd.simulate(subjects=60, voxels=600, snps=600, planted=(2, 2))
views = truth.views | {"table": truth.views["voxels"][:, :50].astype(np.float64)}
study = cd.Study.from_arrays(views, truth.samples.assign(high=truth.samples["score"] > truth.samples["score"].median()))
models = (
    cd.MTCoReg(gamma=0.5, lam=0.2),
    cd.MTCoReg(gamma=0.5, lam=0.1, loss="logistic"),
    cd.CoReg(gamma=0.5, lam=0.2),
    cd.SparseCCA(lam=0.2),
    cd.RidgeCCA(lam=0.5),
)
for model, pair in product(models, combinations(views, 2)):
    design = {"outcome": "high", "covariates": "age", "views": pair, "progress": False}
    cd.stability(model, study, resamples=2, **design)
    cd.cross_validate(model, study, folds=2, **design)
gapped = {name: view.copy() for name, view in views.items()}
for view in gapped.values():
    view[::7, ::5] = -127 if view.dtype == np.int8 else np.nan
cd.associate(cd.Study.from_arrays(gapped, truth.samples), outcome="score", covariates="age", progress=False)
