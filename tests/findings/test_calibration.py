"""A small seeded version of the calibration study."""

import pytest

from benchmarks import calibration

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def records(client):
    return calibration.measure(nulls=8, controls=6)


def test_false_selections_keep_within_the_bound(records):
    means = records["false"].dropna().groupby("what")[["count", "bound"]].mean()
    assert len(means) == 8 and (means["count"] <= means["bound"]).all()


def test_null_data_are_rejected_only_when_the_confounder_is_ignored(records):
    rejected = records["tests"].groupby("test")["rejects"].sum()
    control = rejected.index.str.startswith("control")
    # At a level of 5%, three or more of eight have a probability below 1%.
    assert (rejected[~control] <= 2).tolist() == [True, True]
    assert rejected[control].item() >= 3


def test_large_regions_are_hit_and_not_selected(records):
    large = records["regions"].query("chance > 0.95")
    assert (large["frequency"] >= 0.9).sum() >= 10 and not large["selected"].any()
