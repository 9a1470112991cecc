"""How loci are formed, rated and lent to."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import csr_array

import coreg_dask as cd
from coreg_dask.association.loci import Layout, error_rates, form_loci
from coreg_dask.association.scan import NullDraws, without_skew
from coreg_dask.resampling.design import Design
from coreg_dask.steps.loci import _region_names

pytestmark = pytest.mark.usefixtures("client")


def associate(arrays, samples, kinds=None, features=None, **options):
    study = cd.Study.from_arrays(arrays, pd.DataFrame(samples), kinds=kinds, features=features)
    return cd.associate(study, **{"outcome": "y", "null_draws": 199, "progress": False} | options)


def unit(columns):
    return columns / np.linalg.norm(columns, axis=1, keepdims=True)


def loci_of(columns, z, layout, floor=3.0):
    every = np.arange(len(z))
    return form_loci(unit(columns).astype(np.float32), every, every, np.array(z, float), floor, layout)


def test_the_rates_are_those_of_a_plain_loop_over_the_permutations():
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=(200, 12)).repeat(2, axis=1) + 0.3 * rng.normal(size=(200, 24)), np.arange(200) % 2
    y = 0.25 * x[:, 0] + 0.15 * x[:, 10] + rng.normal(size=200) + site
    loci = associate({"x": x}, {"y": y, "site": np.array(["p", "q"])[site]}, covariates="site").loci["x"]
    columns, target = (
        unit((pd.DataFrame(each) - pd.DataFrame(each).groupby(site).transform("mean")).to_numpy().T) for each in (x, y)
    )

    def leads(vector):
        r, left = np.abs(columns @ vector), set(range(24))
        while left:
            yield (lead := max(left, key=r.__getitem__)), r[lead]
            left -= {j for j in left if abs(columns[j] @ columns[lead]) >= 0.3}

    orders = NullDraws(Design(y, x[:, :0], np.arange(200)), site, 199).orders(0)
    assert (site[orders] == site).all() and len(np.unique(orders, axis=0)) == 200
    observed, *null = (dict(leads(target[0][order])) for order in orders)
    expected = [(1 + sum(r >= height for draw in null for r in draw.values())) / 200 for height in observed.values()]
    family_wise = [(1 + sum(max(draw.values()) >= height for draw in null)) / 200 for height in observed.values()]
    assert loci["lead"].tolist() == [f"x_{j}" for j in observed][: len(loci)] and len(loci) >= np.sum(
        np.less(expected, 5)
    )
    np.testing.assert_allclose(loci[["expected_false", "p_fwe"]], np.c_[expected, family_wise][: len(loci)])
    assert loci["found"][0] and loci["size"][0] == 2


@given(st.integers(0, 2**32))
def test_q_is_benjamini_and_hochbergs_where_loci_are_independent(seed):
    rng = np.random.default_rng(seed)
    heights, null = np.sort(rng.exponential(2, 20))[::-1], rng.exponential(size=20 * 99)
    rates = error_rates(heights, null, np.arange(len(null)) // 20, 99)
    p = (1 + (null >= heights[:, None] * (1 - 1e-5)).sum(axis=1)) / 100 / 20
    np.testing.assert_allclose(rates["q"], stats.false_discovery_control(p))
    assert (rates["p_fwe"] <= rates["expected_false"]).all()


def test_a_snp_leads_only_with_what_stronger_leads_leave():
    columns = np.array([[1, 0, 0], [0.25, 0.97, 0], [0.25, 0, 0.97]])
    r = unit(columns)[1, 0]
    leads, heights, owner = loci_of(columns, [20, 5, 10], Layout.of(400, True, None))
    assert leads.tolist() == [0, 2] and owner.tolist() == [0, -1, 2]
    assert heights[1] == pytest.approx((10 - 20 * r) / np.sqrt(1 - r * r), rel=1e-5)
    assert loci_of(columns, [20, 5, 10], Layout.of(400, False, None))[0].tolist() == [0, 2, 1]


def test_a_locus_of_voxels_is_connected_and_leaves_a_second_peak_alone():
    columns = np.eye(6) + 0.3
    voxels = np.column_stack([[0, 1, 2, 3, 4, 9], np.zeros((6, 2), int)])
    assert 0.5 < unit(columns)[0] @ unit(columns)[1] < 0.6
    owner = loci_of(columns, [7, 5, 4, 6, 5, 4], Layout.of(400, False, voxels))[2]
    assert owner.tolist() == [0, 0, 0, 3, 3, 5]
    assert set(loci_of(columns, [7, 5, 4, 6, 5, 4], Layout.of(400, False, None))[2]) == {0}


def test_a_rare_allele_in_few_cases_gets_about_its_exact_p_value():
    y, x = np.arange(400) < 20, np.isin(np.arange(400), [0, 1, 2, 30, 31, 32, 33, 34])
    z = np.corrcoef(x, y)[0, 1] * 20
    corrected = stats.norm.sf(without_skew(np.array(z), np.array(stats.skew(1.0 * x) * stats.skew(1.0 * y) / 20)))
    exact = stats.hypergeom.sf(2, 400, 20, 8)
    assert stats.norm.sf(z) < exact / 100 and exact / 3 < corrected < 3 * exact


@pytest.fixture(scope="module")
def shared():
    return cd.simulate(400, 1500, 3000, seed=4, planted=(8, 6), signal=0.5, loading=0.6)


def test_a_brain_lends_its_score_and_more_snps_are_found(shared):
    options = {"features": {"snps": shared.snps}, "outcome": "score", "covariates": ["age", "site"]}
    both, alone = (associate(shared.views, shared.samples, views=views, **options) for views in ((), "snps"))
    sources = [shared.source["snps"][each.views["snps"].lead[: each.found("snps")]] for each in (both, alone)]
    assert both.views["snps"].lenders == ["voxels"] and len(set(sources[0]) - {-1}) >= max(4, 2 * len(sources[1]))
    assert both.features["snps"]["z_outcome"].equals(alone.features["snps"]["z_outcome"])
    np.testing.assert_allclose(alone.features["snps"]["z_joint"], alone.features["snps"]["z_outcome"], atol=1e-9)


def test_a_heritable_brain_lends_nothing_to_an_outcome_of_noise(shared):
    found = associate(shared.views, {"y": np.random.default_rng(0).normal(size=400)}, features={"snps": shared.snps})
    assert found.views["snps"].lenders == [] and not found.found("snps")


@pytest.mark.parametrize("kind", ["table", "image"])
def test_views_that_share_their_noise_do_not_lend_to_each_other(kind):
    rng = np.random.default_rng(0)
    y, scanner = rng.normal(size=(2, 300))
    left, right = (rng.normal(size=(300, 40)) + scanner[:, None] for _ in range(2))
    left[:, :3] += 0.6 * y[:, None]
    found = associate({"left": left, "right": right}, {"y": y}, dict.fromkeys(["left", "right"], kind))
    assert found.found("left") and not found.found("right")
    assert kind == "table" or found.views["right"].lenders == []


def test_each_view_is_tested_on_everyone_who_has_it(tmp_path):
    data = cd.simulate(900, 300, 1000, seed=1, planted=(3, 5), signal=0.5)
    data.views["voxels"][200:] = np.nan
    options = {"outcome": "score", "covariates": ["age", "site"], "null_draws": 199, "progress": False}
    result = cd.run(data.study(), tmp_path, gamma=0.5, lam=0.2, folds=2, resamples=2, **options)
    found = result.association
    assert [set(table["n"]) for table in found.features.values()] == [{200}, {900}] and found.found("snps") >= 4
    assert (
        len(result.cohort.keep) == 200 and "700 who lack view voxels" in str(result) and "900 for snps" in str(result)
    )
    assert cd.stability("lasso", data.study(), outcome="score", views="snps", resamples=2).weights.sum() == 2 * 900


def test_a_noisy_site_counts_less_and_is_permuted_apart():
    rng, scale = np.random.default_rng(0), np.where(np.arange(300) < 60, 4, 1)
    x = rng.normal(size=(300, 50))
    y = 0.3 * x[:, 0] + scale * rng.normal(size=300)
    found = associate({"x": x}, {"y": y, "site": scale}, covariates="site")
    assert found.views["x"].sites_weighted and found.loci["x"].query("found")["lead"].tolist() == ["x_0"]
    assert found.views["x"].se[0] < 0.7 * associate({"x": x}, {"y": y}).views["x"].se[0]


@pytest.mark.slow
def test_a_run_writes_the_loci_and_report_changes_their_rate(tmp_path):
    import nibabel as nib

    data = cd.simulate(200, 800, 800, seed=2, planted=(3, 3), loading=0.6)
    data.write(tmp_path)
    files = {"images": {"voxels": tmp_path / "maps/{id}_con.nii.gz"}, "genotypes": {"snps": tmp_path / "genotypes.bed"}}
    study = cd.ingest(
        tmp_path / "s", tmp_path / "phenotypes.csv", mask=tmp_path / "mask.nii.gz", progress=False, **files
    )
    causal = data.snps.iloc[data.planted["snps"]]
    (tmp_path / "genes").write_text(
        "".join(f"{at.chromosome} {at.position} {at.position} G{at.Index}\n" for at in causal.itertuples())
    )
    options = {"outcome": "score", "gamma": 0.5, "lam": 0.15, "folds": 2, "resamples": 10, "progress": False}
    result = cd.run(study, out := tmp_path / "run", regions={"snps": tmp_path / "genes"}, **options)
    loci, features = (pd.read_table(out / f"{name}_snps.tsv") for name in ("loci", "association"))
    members = np.flatnonzero(features["locus"] == 1)
    assert loci["frequency"][0] == (result.stability.chosen("snps").toarray()[:, members].any(axis=1)).mean() > 0.5
    assert (loci["start"][0], loci["end"][0], loci["size"][0]) == (
        *features["position"][members].agg(["min", "max"]),
        len(members),
    )
    assert loci["genes"][0].removeprefix("G") in causal.index and loci["z_joint"].abs().is_monotonic_decreasing
    alone = cd.associate(study, outcome="score", progress=False)
    assert alone.loci["voxels"].equals(result.association.loci["voxels"].drop(columns="frequency"))
    peak = study.meta["voxels"].features.loc[alone.loci["voxels"]["lead"][0], list("ijk")].astype(int)
    z, numbered = (nib.load(out / f"{name}_voxels.nii.gz").get_fdata() for name in ("z", "loci"))
    assert z[tuple(peak)] == pytest.approx(alone.loci["voxels"]["z_joint"][0], rel=1e-4) and numbered[tuple(peak)] == 1
    link = pd.read_table(out / "links.tsv").iloc[0]
    leads = (study.views[link[f"view_{k}"]].sel(feature=link[f"lead_{k}"]) for k in "12")
    assert link["correlation"] == pytest.approx(np.corrcoef(*leads)[0, 1], abs=1e-5)

    strict = cd.write_report(out, fdr=0.0001)
    assert not pd.read_table(out / "loci_snps.tsv")["found"].any() and "no locus is associated" in str(strict).lower()
    assert "Use more `null_draws`" in str(strict) and not nib.load(out / "loci_voxels.nii.gz").get_fdata().any()
    assert cd.open_run(out).result().association.fdr == 0.0001
    for plot, view in ((cd.plot_manhattan, "snps"), (cd.plot_qq, "snps"), (cd.plot_z_map, "voxels")):
        assert plot(alone, view).axes


def test_a_peak_outside_every_region_is_named_by_the_nearest_and_not_the_largest():
    members = csr_array(np.array([[0, 1, 0, 0, 0], [0, 0, 1, 1, 1]], float))
    regions = SimpleNamespace(members=members, table=pd.DataFrame({"region": ["Left", "Right"]}))
    places = pd.DataFrame({"x": [-14, -11, 8, 11, 14], "y": 0, "z": 0})
    assert _region_names(regions, csr_array(np.ones((1, 5))), np.array([0]), places) == ["Left; Right"]
