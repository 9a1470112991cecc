"""How often loci are false, where the usual assumptions fail: python -m benchmarks.error_rates

It prints the table of error rates in docs/calibration.md. No analysis is told of families or ancestry.
"""

import argparse
import os
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed

import coreg_dask as cd
from benchmarks import cohorts
from benchmarks.cohorts import EFFECTS, FAR, SEGMENT, SOURCES, Cohort, blend, unit
from benchmarks.harness import markdown, one_thread_client

FDR, SUBJECTS, SIDE, SNPS, BLOBS = 0.05, 400, 16, 6_000, 5
CONTINENTS = ("CEU", "TSI"), ("CHB", "CHD", "JPT"), ("YRI",)
CASES = (
    "real LD",
    "a heritable brain",
    "a second heritable trait",
    "a small noisy site",
    "siblings who share an environment",
    "three continents",
    "5% cases, rare alleles",
    "a skewed outcome",
)


@cache
def hapmap():
    folder = Path(os.environ["COREG_TEST_DATA"], "hapmap3")
    with open_bed(folder / "HM3_thinned_autosomal_overlap.bed") as bed:
        people = pd.read_csv(folder / "relationships_w_pops_121708.txt", sep="\t", index_col="IID").loc[bed.iid]
        places = pd.DataFrame({"chromosome": bed.chromosome, "position": bed.bp_position}, bed.sid)
        calls = bed.read(np.s_[:, : 2 * SNPS : 2], dtype="int8")
    return [calls[people["population"].isin(each)] for each in CONTINENTS], places[: 2 * SNPS : 2]


def continental(rng):
    """Mosaics within each continent, the genetic value of ten SNPs, and the continents. Thinned SNPs have little LD."""
    continent, (groups, places) = rng.integers(3, size=SUBJECTS), hapmap()
    calls = np.empty((SUBJECTS, SNPS), np.int8)
    for number, group in enumerate(groups):
        donors = rng.integers(len(group), size=(np.sum(continent == number), SNPS // 20)).repeat(20, axis=1)
        calls[continent == number] = np.take_along_axis(group, donors, axis=0)
    within = pd.DataFrame(np.where(calls < 0, np.nan, calls)).groupby(continent).transform("mean")
    within = np.nan_to_num(np.where(calls < 0, np.nan, calls) - within.to_numpy())
    causal, ties = (
        rng.choice(np.flatnonzero(within.std(axis=0) > 0.5), SOURCES, replace=False),
        np.zeros((SOURCES, SNPS)),
    )
    for number, snp in enumerate(causal):
        segment = slice(snp // 20 * 20, snp // 20 * 20 + 20)
        ties[number, segment] = (
            np.abs(within[:, segment].T @ unit(within[:, snp])) / SUBJECTS / (within[:, segment].std(axis=0) + 1e-9)
        )
    return calls, places, unit(unit(within[:, causal]).sum(axis=1)), ties, continent


def simulate(case, seed, signal):
    """A cohort of the strong kind with this complication. Without `signal`, the outcome is unrelated to the trait."""
    rng = np.random.default_rng([seed, CASES.index(case), signal])
    heritable, predictive, peak = EFFECTS["strong"]
    calls, places = cohorts.genotypes(rng, SUBJECTS, SNPS), cohorts.panel(SNPS)[1]
    maps, noise, samples = cohorts.map_noise(rng, SUBJECTS, SIDE), rng.standard_normal(SUBJECTS), pd.DataFrame()
    if case == "siblings who share an environment":
        alike = (rng.random((SUBJECTS // 2, SNPS // SEGMENT * 4)) < 0.5).repeat(SEGMENT // 4, axis=1)
        calls[1::2] = np.where(alike, calls[::2], calls[1::2])
        maps[1::2], noise[1::2] = blend(maps[::2], maps[1::2], 0.7), blend(noise[::2], noise[1::2], 0.7)
    segments, profiles = rng.permutation(SNPS // SEGMENT), cohorts.blobs(rng, SIDE, 2 * BLOBS)
    genetic, ties = cohorts.causal_snps(rng, calls, segments[:SOURCES])
    if case == "three continents":
        calls, places, genetic, ties, continent = continental(rng)
        maps += 0.7 * cohorts.smooth_fields(rng, 3, SIDE, 2)[continent]
        noise += np.array([-1.0, 0.2, 0.8])[continent]
    if case == "a small noisy site":
        samples["site"] = np.where(np.arange(SUBJECTS) < SUBJECTS / 10, "small", "large")
        maps[: SUBJECTS // 10] *= 3
        noise[: SUBJECTS // 10] *= 3
    if case == "a second heritable trait":
        second = blend(
            cohorts.causal_snps(rng, calls, segments[-SOURCES:])[0], rng.standard_normal(SUBJECTS), heritable
        )
        maps += 2 * peak * np.outer(second, profiles[BLOBS:].sum(axis=0))
    trait = blend(genetic, rng.standard_normal(SUBJECTS), heritable)
    if signal or case in ("a heritable brain", "a second heritable trait"):
        maps += peak * np.outer(trait, profiles[:BLOBS].sum(axis=0))
    samples["y"] = outcome = blend(trait, noise, predictive * signal)
    if case == "5% cases, rare alleles":
        samples["y"] = outcome > np.quantile(outcome, 0.95)
    if case == "a skewed outcome":
        samples["y"] = np.exp(outcome)
    return Cohort(
        {"voxels": maps, "snps": calls}, samples, places, {"voxels": signal * profiles[:BLOBS], "snps": signal * ties}
    )


def false_shares(case, seed, signal):
    """For each view, the share of the found loci that are false, and their number."""
    data = simulate(case, seed, signal)
    study = data.study()
    found = cd.associate(
        study, outcome="y", covariates=list(data.samples.columns.drop("y")), seed=seed, fdr=FDR, progress=False
    )
    for view, loci in found.loci.items():
        leads = study.meta[view].features.index.get_indexer(loci["lead"][loci["found"]])
        false = (data.ties[view][:, leads] < FAR).all(axis=0)
        yield {
            "case": case,
            "signal": signal,
            "view": view,
            "false": false.mean() if len(leads) else 0.0,
            "found": len(leads),
        }


def mice(seed):
    """Effects on the odd chromosomes of related mice: 15 large ones, and a small one of every other SNP there."""
    study, rng = _mice(), np.random.default_rng(seed)
    calls, chromosome = (
        study.source("snps").take(np.arange(study.meta["snps"].width)),
        study.meta["snps"].features["chromosome"],
    )
    odd = np.flatnonzero((chromosome.astype(int) % 2 == 1) & (calls.std(axis=1) > 0.4))
    large, small = (
        unit(unit(calls[rng.choice(odd, 15)].T).sum(axis=1)),
        unit(rng.standard_normal(len(odd)) @ calls[odd]),
    )
    study.samples["y"] = 0.3**0.5 * large + 0.2**0.5 * small + 0.5**0.5 * rng.standard_normal(len(large))
    loci = (
        cd.associate(study, outcome="y", seed=seed, fdr=FDR, null_draws=199, progress=False).loci["snps"].query("found")
    )
    false = loci["chromosome"].astype(int) % 2 == 0
    return {
        "case": "related mice",
        "signal": True,
        "view": "snps",
        "false": false.mean() if len(loci) else 0.0,
        "found": len(loci),
    }


@cache
def _mice():
    with open_bed(
        Path(os.environ["COREG_TEST_DATA"], "mouse_hs1940/mouse_hs1940.bed"),
        properties=dict.fromkeys(["fid", "iid", "father", "mother", "sex", "pheno"]),
        iid_count=1940,
    ) as bed:
        places = pd.DataFrame({"chromosome": bed.chromosome, "position": bed.bp_position}, bed.sid)
        calls = bed.read(np.s_[:1000, :], dtype="int8")
    return cd.Study.from_arrays({"snps": calls}, pd.DataFrame(index=range(1000)), features={"snps": places})


def measure(sets, cases=CASES, first_seed=1000):
    seeds = range(first_seed, first_seed + sets)
    plan = [
        (case, signal) for case in cases for signal in (False, True) if (case, signal) != ("a heritable brain", True)
    ]
    return pd.DataFrame([row for case, signal in plan for seed in seeds for row in false_shares(case, seed, signal)])


def rows(records):
    for case, part in records.groupby("case", sort=False):
        row = {"Case": case}
        for (signal, view), each in part.groupby(["signal", "view"], sort=False):
            rate = f"{each['false'].mean():.1%} ± {each['false'].sem():.1%}"
            row |= {f"FDR, {view}": f"{rate} of {each['found'].mean():.1f}"} if signal else {f"Any locus, {view}": rate}
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="data sets in each cell; the mice get a quarter as many")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--cases", nargs="*", default=CASES, choices=CASES)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with one_thread_client():
        records = measure(arguments.sets, arguments.cases, arguments.first_seed)
        related = pd.DataFrame([mice(arguments.first_seed + number) for number in range(arguments.sets // 4)])
    print(markdown(rows(pd.concat([records, related]))))


if __name__ == "__main__":
    main()
