"""Fill numba's cache, by resampling every model on every type of view."""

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
for model in models:
    for covariates in ([], ["age"]):
        cd.stability(model, study, outcome="high", covariates=covariates, resamples=2, progress=False)
        cd.cross_validate(model, study, outcome="high", covariates=covariates, folds=2, progress=False)
