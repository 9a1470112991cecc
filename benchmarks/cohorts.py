"""Simulated cohorts on real LD, for the comparison of methods and for the error rates of loci.

Genotypes are mosaics of 1000 Genomes Europeans: each segment of 200 SNPs is copied from a random person, so LD within a
segment is real and segments are independent. Maps are smooth noise, with 28% of their variance in 12 global components.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed
from scipy.ndimage import gaussian_filter

import coreg_dask as cd

SEGMENT, SOURCES = 200, 10
SMOOTHING, GLOBAL_COMPONENTS, GLOBAL_SHARE = 1.5, 12, 0.28
# The trait's correlations with the planted SNPs and with the outcome, and its effect at the peak of a blob.
EFFECTS = {"strong": (0.84, 0.75, 0.55), "shared": (0.75, 0.6, 0.36)}
NEAR, FAR = 0.3, 0.1  # A feature this closely tied to a source finds it, and one less tied than this to any is false.


@dataclass
class Cohort:
    views: dict[str, np.ndarray]
    samples: pd.DataFrame
    snps: pd.DataFrame
    ties: dict[str, np.ndarray]
    """For each view, (sources, features): a voxel's share of a blob's peak, or a SNP's |r| with a causal SNP."""

    def study(self):
        side = round(self.views["voxels"].shape[1] ** (1 / 3))
        places = pd.DataFrame(np.argwhere(np.ones((side,) * 3)), columns=list("ijk"))
        features, kinds = {"snps": self.snps, "voxels": places}, {"voxels": "image", "snps": "genotypes"}
        return cd.Study.from_arrays(self.views, self.samples, kinds=kinds, features=features)


@cache
def panel(count):
    """The first SNPs of each of the six chromosomes: their calls in 379 people, and their places."""
    with open_bed(Path(os.environ["COREG_TEST_DATA"], "kg_eur/EUR_subset.bed")) as bed:
        places = pd.DataFrame({"chromosome": bed.chromosome, "position": bed.bp_position}, bed.sid)
        taken = np.flatnonzero(places.groupby("chromosome").cumcount() < count // 6)
        return bed.read(np.s_[:, taken], dtype="int8"), places.iloc[taken]


def unit(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def blend(part, rest, correlation):
    return correlation * part + (1 - correlation**2) ** 0.5 * rest


def genotypes(rng, subjects, count):
    calls, _ = panel(count)
    donors = rng.integers(len(calls), size=(subjects, count // SEGMENT)).repeat(SEGMENT, axis=1)
    return np.take_along_axis(calls, donors, axis=0)


def causal_snps(rng, calls, segments):
    """A standardised sum of one common SNP in each of these segments, and every SNP's tie to those."""
    reference, ties = panel(calls.shape[1])[0].astype(float), np.zeros((len(segments), calls.shape[1]))
    causal = []
    for number, segment in enumerate(segments):
        here = segment * SEGMENT + np.flatnonzero(reference[:, segment * SEGMENT :][:, :SEGMENT].std(axis=0))
        causal.append(rng.choice(here[reference[:, here].std(axis=0) > 0.5]))
        ties[number, here] = np.abs(unit(reference[:, here]).T @ unit(reference[:, causal[-1]])) / len(reference)
    return unit(unit(calls[:, causal].astype(float)).sum(axis=1)), ties


def smooth_fields(rng, count, side, width):
    fields = gaussian_filter(rng.standard_normal((count, *[side] * 3), np.float32), (0, *[width] * 3), mode="wrap")
    return fields.reshape(count, -1) / fields.std()


def map_noise(rng, subjects, side):
    broad = rng.standard_normal((subjects, GLOBAL_COMPONENTS)) @ smooth_fields(rng, GLOBAL_COMPONENTS, side, side / 6)
    return blend(broad / broad.std(), smooth_fields(rng, subjects, side, SMOOTHING), GLOBAL_SHARE**0.5).astype("f4")


def blobs(rng, side, count):
    """(count, voxels): profiles with a peak of 1, whose centres lie apart."""
    places, centres = np.argwhere(np.ones((side,) * 3)), []
    while len(centres) < count:
        centre = rng.integers(1, side - 1, 3)
        if all(np.linalg.norm(centre - other) >= 5 for other in centres):
            centres.append(centre)
    return np.exp(-np.square(places - np.array(centres)[:, None]).sum(axis=2) / (4 * SMOOTHING**2))


def cohort(kind, seed, subjects=400, side=22, snps=12_000):
    """In "strong" and "shared", one trait ties the views to the outcome. In "separate" the views share nothing."""
    rng = np.random.default_rng([seed, sum(kind.encode())])
    calls, maps, profiles = genotypes(rng, subjects, snps), map_noise(rng, subjects, side), blobs(rng, side, SOURCES)
    genetic, ties = causal_snps(rng, calls, rng.choice(snps // SEGMENT, SOURCES, replace=False))
    if kind == "separate":
        amplitudes = rng.standard_normal((subjects, SOURCES))
        maps += 1.5 * amplitudes @ profiles
        outcome = blend(unit(genetic + unit(amplitudes.sum(axis=1))), rng.standard_normal(subjects), 0.72**0.5)
    else:
        heritable, predictive, peak = EFFECTS[kind]
        trait = blend(genetic, rng.standard_normal(subjects), heritable)
        maps += peak * np.outer(trait, profiles.sum(axis=0))
        outcome = blend(trait, rng.standard_normal(subjects), predictive)
    return Cohort(
        {"voxels": maps, "snps": calls},
        pd.DataFrame({"y": outcome}),
        panel(snps)[1],
        {"voxels": profiles, "snps": ties},
    )
