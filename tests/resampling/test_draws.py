import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import deal_folds, draw, exchange

seeds = st.integers(0, 2**32)


def design(seed, subjects, *, families=False, cases=None):
    rng = np.random.default_rng(seed)
    outcome = rng.standard_normal(subjects) if cases is None else rng.permutation(subjects) < cases
    groups = np.unique(rng.integers(subjects // 2, size=subjects), return_inverse=True)[1]
    return Design(
        1.0 * outcome, np.empty((subjects, 0)), groups if families else np.arange(subjects), bool(cases), seed
    )


def whole_families(values, families):
    return all(len(set(values[families == family])) == 1 for family in set(families))


@given(seeds, st.integers(10, 90), st.integers(2, 10), st.integers(2, 8))
def test_folds_are_even_in_size_and_in_cases(seed, subjects, folds, cases):
    plan = design(seed, subjects, cases=cases)
    home = deal_folds(plan, folds)
    assert np.ptp(np.bincount(home, minlength=folds)) <= 1
    assert np.ptp(np.bincount(home, plan.outcome, minlength=folds)) <= 1


@given(seeds, st.integers(40, 90), st.sampled_from([None, 12]))
def test_families_stay_together(seed, subjects, cases):
    plan = design(seed, subjects, families=True, cases=cases)
    home = deal_folds(plan, 10)
    assert set(home) == set(range(10))
    for values in (home, draw(plan, "bootstrap", 3), draw(plan, "pairs", 3)):
        assert whole_families(values, plan.families)


@given(seeds, st.integers(10, 90), st.integers(2, 8))
def test_the_bootstrap_keeps_the_count_of_each_class(seed, subjects, cases):
    plan = design(seed, subjects, cases=cases)
    weights = draw(plan, "bootstrap", 0)
    assert (weights.sum(), weights @ plan.outcome) == (subjects, cases)


def test_the_bootstrap_leaves_out_a_share_of_one_over_e():
    plan = design(0, 500)
    assert abs(np.mean([draw(plan, "bootstrap", number) == 0 for number in range(100)]) - np.exp(-1)) < 0.005


@given(seeds, st.integers(10, 90), st.integers(4, 8))
def test_a_pair_is_two_disjoint_stratified_halves(seed, subjects, cases):
    plan = design(seed, subjects, cases=cases)
    first, second = draw(plan, "pairs", 6), draw(plan, "pairs", 7)
    assert first.sum() == second.sum() == subjects // 2 and not first @ second
    assert abs((first - second) @ plan.outcome) <= 1


@given(seeds)
def test_an_exchange_swaps_whole_families(seed):
    families = design(seed, 60, families=True).families
    order = exchange(families, np.random.default_rng(seed))
    assert sorted(order) == list(range(60)) and (order != np.arange(60)).any()
    assert whole_families(families[order], families)
