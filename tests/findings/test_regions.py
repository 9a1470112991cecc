"""LD blocks, chance levels, and which regions are selected."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import binom, hypergeom

import coreg_dask as cd
from coreg_dask.cli import main
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.rules import tail
from coreg_dask.steps.regions import chance_level, score_regions


def blocks_of(calls, client, **columns):
    features = {"snps": pd.DataFrame(columns)} if columns else None
    study = cd.Study.from_arrays({"snps": calls}, pd.DataFrame(index=range(len(calls))), features=features)
    return cd.ld_blocks(study, "snps", client=client)


def judged(sizes, hits, threshold=0.9, max_false=None, drawn=20, features=2000):
    """Each region has one member selected in so many of 100 resamples, and features of no region make up the rest."""
    home, starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
    names = pd.DataFrame({"region": range(len(sizes))})
    regions = RegionSet.of("view", "table", names, home, np.arange(len(home)), features)
    chosen = np.zeros((100, features))
    chosen[:, starts] = np.arange(100)[:, None] < hits
    chosen[:, -drawn:] = np.arange(drawn) >= chosen.sum(axis=1, keepdims=True)
    table = score_regions(regions, csr_array(chosen), np.ones(features, bool), threshold, max_false).table(regions)
    return table.set_index("region").sort_index()


def test_blocks_of_real_genotypes_are_the_runs_that_links_span(data, client):
    from bed_reader import open_bed

    with open_bed(data / "kg_eur/EUR_subset.bed") as bed:
        some = np.flatnonzero(np.diff(bed.chromosome.astype(int)))[0] + np.arange(-700, 700)
        calls, chromosome, position = bed.read(np.s_[:, some]), bed.chromosome[some], bed.bp_position[some]
    gap = np.abs(np.subtract.outer(some, some))
    linked = (np.corrcoef(calls.T) ** 2 >= 0.5) & (gap <= 20) & (chromosome == chromosome[:, None])
    for first, last in np.argwhere(np.triu(linked, 2)):
        linked[first, first:last] = True
    count, expected = connected_components(csr_array(linked), directed=False)
    shuffled = np.random.default_rng(0).permutation(len(some))
    blocks = blocks_of(calls[:, shuffled], client, chromosome=chromosome[shuffled], position=position[shuffled])
    assert len(blocks.table) == count < 1300
    for block, members in zip(blocks.table.itertuples(), blocks.members.tolil().rows, strict=True):
        assert len(set(expected[shuffled[members]])) == 1
        assert (block.start, block.end) == (position[shuffled[members]].min(), position[shuffled[members]].max())


def test_blocks_end_with_the_chromosome_and_hold_snps_without_a_position(client):
    one, other = np.random.default_rng(0).binomial(2, 0.4, (2, 80))
    calls = np.column_stack([one, 2 - one, 0 * one, one, one, other])
    blocks = blocks_of(calls, client, chromosome=list("111122"), position=[10, -9, 30, 40, 10, 0])
    assert blocks.table["region"].tolist() == ["1:10-40", "2:10-10", "2:snps_5"]
    assert blocks.members.sum(axis=1).tolist() == [4, 1, 1]


def test_a_long_run_is_cut_into_blocks_of_at_most_100(client):
    calls = np.random.default_rng(0).binomial(2, 0.4, (40, 1)).repeat(450, axis=1)
    members = blocks_of(calls, client).members
    assert (members.sum(axis=0) == 1).all() and 20 <= members.sum(axis=1).min() <= members.sum(axis=1).max() <= 100


@given(st.integers(1, 200_000), st.integers(0, 2**32))
def test_chance_is_hypergeometric(features, seed):
    rng = np.random.default_rng(seed)
    sizes = np.append(rng.integers(min(features, 300) + 1, size=5), [0, features])
    drawn = rng.integers(min(features, 300) + 1, size=6)
    expected = 1 - np.mean([[hypergeom.pmf(0, features, size, count) for size in sizes] for count in drawn], axis=0)
    np.testing.assert_allclose(chance_level(sizes, drawn, features), expected, atol=1e-8)


def test_frequency_and_chance_of_fitted_blocks(pairs, study, simulation, client):
    blocks = cd.ld_blocks(study, "snps", client=client)
    table = pairs.regions(blocks).set_index("region").loc[blocks.table["region"]]
    chosen, varies = pairs.coefficients("snps")[0].toarray() != 0, simulation.views["snps"].std(axis=0) > 0
    members = blocks.members.toarray() > 0
    frequency = np.array([chosen[:, each].any(axis=1).mean() for each in members])
    chance = hypergeom.sf(0, varies.sum(), (members & varies).sum(axis=1), chosen.sum(axis=1)[:, None]).mean(axis=0)
    np.testing.assert_allclose(table[["frequency", "chance"]].T, [frequency, chance], atol=1e-8)
    assert table["selected"].tolist() == ((frequency - chance) / (1 - chance) >= 0.9).tolist()
    assert set(simulation.source["snps"][members[table["selected"]].any(axis=0)]) == {0, 1}


def test_a_region_must_beat_its_chance_level():
    table = judged([1, 1, 70, 70, 400], [90, 91, 95, 96, 100])
    assert table["chance"].tolist() == pytest.approx([0.01, 0.01, 0.51, 0.51, 0.99], abs=0.005)
    assert table["selected"].tolist() == [False, True, False, True, False]
    assert table["needed"].tolist() == pytest.approx([0.91, 0.91, 0.96, 0.96, np.nan], nan_ok=True)


@given(st.integers(1, 900), st.floats(0.05, 1))
def test_luck_alone_selects_a_region_less_than_once_in_1000(size, threshold):
    region = judged([size], [100], threshold).iloc[0]
    if region["selected"]:
        assert binom.sf(round(100 * region["needed"]) - 1, 100, region["chance"]) < 1e-3
    else:
        assert region["chance"] ** 100 >= 1e-3


@given(st.lists(st.integers(1, 110), min_size=1, max_size=15), st.floats(0.05, 5))
def test_the_regions_bounds_add_up_to_at_most_max_false(sizes, max_false):
    table = judged([1, *sizes], [100] * (1 + len(sizes)), 0.52, max_false).dropna()
    assert len(table) and tail(table["needed"], table["chance"], 50).sum() <= max_false + 1e-9


def test_regions_too_large_for_the_bound_do_not_keep_a_small_one_from_being_selected():
    table = judged([5, 200, 200, 200], [80, 100, 100, 100], 0.6, max_false=1)
    assert table["selected"].tolist() == [True, False, False, False]


def test_regions_of_one_feature_each_have_the_features_bound(pairs, study):
    width = study.meta["voxels"].width
    each = np.arange(width)
    regions = RegionSet.of("voxels", "table", pd.DataFrame({"region": each}), each, each, width)
    tau, table = pairs.bounds(0.1)["voxels"].threshold, pairs.regions(regions, max_false=0.1)
    assert tau > 0.6 and table["needed"].between(tau, tau + 0.011).all()


def test_regions_of_another_study_are_refused(pairs, client):
    blocks = blocks_of(np.random.default_rng(0).binomial(2, 0.4, (40, 7)), client)
    with pytest.raises(cd.InputError, match="another study"):
        pairs.regions(blocks)


def test_options_that_no_file_uses_are_refused(study, tmp_path):
    (file := tmp_path / "sets.txt").write_text("snp1 A\nsnp2 A\n")
    with pytest.raises(cd.InputError, match="`gene_window`"):
        cd.read_regions(study, "snps", file, window=5)
    with pytest.raises(cd.InputError, match="no atlas"):
        cd.read_regions(study, "snps", file, labels=file)


def test_regions_are_added_to_a_finished_run_without_a_refit(study, design, simulation, tmp_path):
    options, folder = design | {"gamma": 0.5, "lam": 0.12, "resamples": 20, "folds": 2}, tmp_path / "run"

    def fits():
        return {
            file: file.stat().st_mtime_ns
            for file in (folder / "run.zarr/records/stability").rglob("*")
            if file.is_file()
        }

    cd.run(study, folder, **options)
    before, blocks = fits(), pd.read_csv(folder / "regions_snps.tsv", sep="\t")
    assert before and set(blocks["kind"]) == {"ld_block"} and not (folder / "regions_voxels.tsv").exists()
    chromosome, position = simulation.snps.iloc[simulation.planted["snps"][0]]
    (tmp_path / "genes").write_text(f"{chromosome} {position + 1} {position + 2} CAUSE\n")
    names = study.meta["voxels"].features.index
    near = np.corrcoef(simulation.views["voxels"].T)[simulation.planted["voxels"]].max(axis=0) > 0.8
    pd.Series(np.where(near, "centres", "rest"), names).to_csv(tmp_path / "blobs.csv")
    cd.run(
        study, folder, regions={"snps": tmp_path / "genes", "voxels": tmp_path / "blobs.csv"}, gene_window=60, **options
    )
    assert fits() == before
    snps, voxels = (pd.read_csv(folder / f"regions_{view}.tsv", sep="\t", index_col=0) for view in ("snps", "voxels"))
    assert snps.loc["CAUSE", ["size", "selected", "start"]].tolist() == [20, True, position + 1]
    assert len(snps) == len(blocks) + 1
    assert voxels["selected"].to_dict() == {"centres": True, "rest": False}
    assert json.loads((folder / "summary.json").read_text())["views"]["snps"]["regions_from"]["gene"]["window"] == 60


def test_the_albino_locus_is_a_stable_region_with_no_option(data, client, tmp_path):
    mice, study = data / "mouse_hs1940", tmp_path / "study.zarr"
    for words in (
        ["ingest", study, "--phenotypes", mice / "bglr_pheno.csv", "--genotypes", f"snps={mice}/mouse_hs1940.bed"],
        [
            "run",
            study,
            "-o",
            tmp_path,
            "--outcome=CoatColour",
            "--positive=albino",
            "--model=lasso",
            "--lam=0.1",
            "--null-draws=0",
        ],
    ):
        result = CliRunner().invoke(main, [*map(str, words), "--quiet"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    snps, regions = (pd.read_csv(tmp_path / f"{name}_snps.tsv", sep="\t") for name in ("selection", "regions"))
    position = snps.set_index("feature").loc["rs6180537", "position"]
    (locus,) = regions.query(f"chromosome == 7 and start <= {position} <= end").itertuples()
    assert locus.selected and locus.frequency >= 0.9 and locus.chance < 0.15 and locus.end - locus.start < 15e6
    assert locus.Index == 0
