"""A small seeded version of the calibration study."""

import pytest

from benchmarks import calibration

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def records(client):
    sizes = calibration.PLANTED | {"subjects": 200, "voxels": 600, "snps": 600, "planted": (1, 2)}
    return calibration.measure(nulls=8, controls=6, shared=1, unshared=0, sizes=sizes, lam=[0.12])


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


def test_a_planted_signal_is_found_and_the_tables_say_so(records):
    found = records["power"].set_index("model").loc["MT-CoReg"]
    assert found["sources"] == 3 and found["false voxels"] + found["false snps"] <= 2
    assert f"| {found['true snps']:.2f} ±" in calibration.markdown(records).splitlines()[-1]
