"""Error control, the frequencies' own error, paths, and the parts of a coefficient."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, sem

import coreg_dask as cd
from coreg_dask.resampling.rules import lowest_threshold, tail


def by_the_formula(q, p, pairs, max_false):
    """Shah and Samworth's unimodal bound in exact fractions: the lowest threshold and its bound, or None."""
    square, step = Fraction(q, p) ** 2, Fraction(1, 2 * pairs)
    for tau in (Fraction(1, 2) + k * step for k in range(2, pairs + 1) if square <= Fraction(1, 3)):
        if tau > Fraction(3, 4):
            factor = 4 * (1 - tau + step) / (1 + Fraction(1, pairs))
        elif tau > Fraction(1, 2) + min(square, step + 3 * square / 4):
            factor = 1 / (2 * (2 * tau - 1 - step))
        else:
            continue
        if factor * q * q / p <= max_false:
            return float(tau), float(factor * q * q / p)
    return None


def selections(stable, view):
    alpha, theta = (part.toarray() for part in stable.coefficients(view))
    return (alpha != 0) | (theta != 0)


def test_the_bound_is_the_one_that_the_r_package_stabs_prints():
    # stabsel_parameters(p = 88, q = 20, cutoff = 0.8), with its default of 50 pairs and unimodality
    assert 88 * tail(0.8, 20 / 88, 50) == pytest.approx(3.743316, abs=1e-6)
    assert lowest_threshold("view", 20, 88, 50, 3.75).threshold == 0.8


@pytest.mark.parametrize("pairs", [2, 7, 50, 250])
def test_thresholds_and_refusals_follow_the_formula(pairs):
    answers = []
    for q, p, max_false in np.random.default_rng(pairs).integers([0, 80, 1], [80, 400, 40], (60, 3)).tolist():
        answers.append(expected := by_the_formula(q, p, pairs, max_false / 7.31))
        if expected is None:
            with pytest.raises(cd.InputError, match="larger `lam`"):
                lowest_threshold("view", q, p, pairs, max_false / 7.31)
        else:
            bound = lowest_threshold("view", q, p, pairs, max_false / 7.31)
            assert (bound.threshold, bound.expected_false) == pytest.approx(expected)
    assert 0 < answers.count(None) < len(answers)


@given(st.floats(0.001, 0.57), st.integers(2, 100))
def test_the_bound_covers_independent_selections(share, pairs):
    hits = np.arange(pairs + 2, 2 * pairs + 1)
    assert (binom.sf(hits - 1, 2 * pairs, share) <= tail(hits / (2 * pairs), share, pairs)).all()


def test_a_refusal_names_a_bound_that_can_be_met():
    with pytest.raises(cd.InputError, match=r"max_false=1\.42`"):
        lowest_threshold("view", 95, 250, 50, 1)
    assert lowest_threshold("view", 95, 250, 50, 1.42).threshold == 1


def test_each_view_gets_its_threshold_from_the_features_that_vary(pairs, simulation):
    for view, varying in {"voxels": 400, "snps": 400}.items():
        chosen = selections(pairs, view)
        assert np.count_nonzero(simulation.views[view].std(axis=0)) == varying
        tau, expected = by_the_formula(Fraction(int(chosen.sum()), 100), varying, 50, 1)
        bound = pairs.bounds(1)[view]
        assert (bound.threshold, bound.expected_false, bound.features) == pytest.approx((tau, expected, varying))
        reached = pairs.frequency[view].index[chosen.sum(axis=0) >= round(100 * tau)]
        assert set(pairs.selected(max_false=1)[view]) == set(reached) != set()


def test_a_bound_is_refused_for_the_bootstrap_and_where_none_can_be_met(study, design, pairs, tmp_path):
    bootstrap = cd.stability(cd.MTCoReg(gamma=0.5, lam=0.2), study, resamples=4, **design)
    with pytest.raises(cd.InputError, match=r"scheme=.pairs."):
        bootstrap.selected(max_false=1)
    with pytest.raises(cd.InputError, match=r"scheme=.pairs."):
        cd.run(study, tmp_path / "run", max_false=1, **design)
    assert not (tmp_path / "run").exists()
    with pytest.raises(cd.InputError, match=r"view 'voxels'.*larger `lam`"):
        pairs.selected(max_false=1e-4)


def test_the_error_of_a_frequency_treats_a_pair_as_one_draw(study, design, pairs):
    chosen = selections(pairs, "snps")
    np.testing.assert_allclose(pairs.frequency_se["snps"], sem(chosen.reshape(50, 2, -1).mean(axis=1)), atol=1e-9)
    bootstrap = cd.stability(cd.MTCoReg(gamma=0.5, lam=0.12), study, resamples=21, **design)
    np.testing.assert_allclose(bootstrap.frequency_se["snps"], sem(1.0 * selections(bootstrap, "snps")), atol=1e-9)
    assert bootstrap.frequency_se["snps"].max() > 0.1


def test_a_path_holds_the_frequencies_at_each_lam(study, design):
    options = design | {"resamples": 20, "scheme": "pairs"}
    path = cd.stability_path(cd.MTCoReg(gamma=0.5), study, lam=[0.12, 0.3, 0.2], **options).frequency["snps"]
    assert path.columns.tolist() == [0.3, 0.2, 0.12]
    for lam in path:
        alone = cd.stability(cd.MTCoReg(gamma=0.5, lam=lam), study, **options).frequency["snps"]
        assert path[lam].reindex(alone.index, fill_value=0).tolist() == alone.tolist()
    default = cd.stability_path(cd.MTCoReg(gamma=0.5, lam=0.3), study, **options | {"resamples": 4})
    assert default.frequency["snps"].columns[[0, 4, -1]].tolist() == [0.6, 0.3, 0.15]


def test_parts_are_sizes_and_signs_over_the_resamples_that_selected_a_feature(pairs):
    chosen = selections(pairs, "snps")
    for name, part in zip(("alpha", "theta"), pairs.coefficients("snps"), strict=True):
        values = pd.DataFrame(part.toarray()).where(chosen)
        np.testing.assert_allclose(pairs.parts("snps")[f"{name}_size"], values.abs().mean())
        np.testing.assert_allclose(pairs.parts("snps")[f"{name}_sign"], np.sign(values).mean())


def test_a_feature_that_only_agrees_with_the_other_view_is_stable_through_theta(client):
    rng = np.random.default_rng(0)
    cause, common = rng.standard_normal((2, 300))
    left, right = rng.standard_normal((2, 300, 30))
    left[:, 0], right[:, 0] = cause + common, 0.5 * right[:, 0] - common
    study = cd.Study.from_arrays({"left": left, "right": right}, samples=pd.DataFrame({"y": cause}))
    stable = cd.stability(cd.MTCoReg(gamma=0.5, lam=0.1), study, outcome="y", resamples=20, client=client)
    part = stable.parts("right").iloc[0]
    assert stable.selected()["right"] == ["right_0"]
    assert part["theta_size"] > 5 * part["alpha_size"]
    # Some resamples reach the reflect image in both views, which is no change of sign between them.
    assert part["theta_sign"] * stable.parts("left")["theta_sign"].iloc[0] == -1
