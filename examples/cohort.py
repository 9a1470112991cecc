"""A simulated cohort of low and high scorers, for the experiments that Zille et al. (2018) ran on private data."""

import numpy as np

import coreg_dask as cd


def extremes(subjects: int, features: int) -> tuple[cd.Study, list[np.ndarray], np.ndarray]:
    """The study, its views and its outcome `high`. Those within half a standard deviation of the mean are left out."""
    simulated = cd.simulate(subjects, features, features, seed=0)
    score = simulated.samples["score"]
    z = (score - score.mean()) / score.std()
    kept = (z.abs() > 0.5).to_numpy()
    views, samples = {name: view[kept] for name, view in simulated.views.items()}, (z[kept] > 0).to_frame("high")
    return cd.Study.from_arrays(views, samples), list(views.values()), samples["high"].to_numpy(float)
