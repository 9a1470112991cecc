import pickle

import numpy as np
import pandas as pd
import pytest

import coreg_dask as cd
from tests.solvers.oracle import planted


def test_frequencies_are_those_of_plain_refits_on_the_drawn_rows(client):
    views, y = planted(1, subjects=70, widths=(1500, 40))
    samples = pd.DataFrame({"y": y, "site": np.resize(["a", "b", "c"], 70)})
    samples.loc[3, "y"], samples.loc[8, "site"] = np.nan, None
    study, model = cd.Study.from_arrays({"wide": views[0], "calls": views[1]}, samples), cd.MTCoReg(0.5, 0.15, tol=1e-7)
    stable = cd.stability(model, study, outcome="y", covariates=["site"], resamples=12, client=client)
    assert stable.weights.shape == (12, 70) and not stable.weights[:, [3, 8]].any() and stable.converged.all()
    plain = []
    for weights in stable.weights:
        rows = np.arange(70).repeat(weights)
        model.fit([view[rows] for view in views], y[rows], samples[["site"]].iloc[rows])
        plain.append([model.alpha_[0], model.theta_[0]])
    alpha, theta = np.transpose(plain, (1, 0, 2))
    stable = pickle.loads(pickle.dumps(stable))
    for ours, theirs in zip(stable.coefficients("wide"), (alpha, theta), strict=True):
        np.testing.assert_allclose(ours.toarray(), theirs, atol=1e-5)
    np.testing.assert_allclose(stable.frequency["wide"], (theta != 0).mean(axis=0))
    assert set(stable.selected(0.75)["wide"]) == {f"wide_{j}" for j in np.flatnonzero((theta != 0).sum(axis=0) >= 9)}


@pytest.mark.parametrize("model", [cd.SparseCCA(0.3, components=2), cd.RidgeCCA(5.0, components=2)])
def test_signs_and_components_are_aligned_across_replicates(client, model):
    """Two factors of equal strength and mixed signs, which refits find in either order and with either sign."""
    rng = np.random.default_rng(0)
    loadings = np.pad(np.kron(np.eye(2), [1.5, -1.5, 1.5, -1.5]), ((0, 0), (0, 12)))
    factors = np.linalg.qr(rng.standard_normal((300, 2)))[0] * 300**0.5 * [1.15, 1]
    views = {name: factors @ loadings + rng.standard_normal((300, 20)) for name in "ab"}
    stable = cd.stability(
        model, cd.Study.from_arrays(views, pd.DataFrame(index=range(300))), resamples=70, client=client
    )
    for view in views:
        for component, name in enumerate(["theta", "theta_2"]):
            refits, whole = stable.coefficients(view, component)[1].toarray(), stable.full_fit(view)[name]
            assert (refits @ whole / np.linalg.norm(refits, axis=1) / np.linalg.norm(whole)).min() > 0.6
