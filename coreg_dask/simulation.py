"""Simulated studies: smooth maps in the MNI brain, SNPs in LD, and a planted signal that they share."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from bed_reader import to_bed
from scipy import ndimage

from coreg_dask.errors import InputError
from coreg_dask.store.study import Study

_SMOOTHING = 1.2  # the noise's Gaussian width, in voxels
_LD_BLOCK, _LD_CARRY = 20, 0.85  # SNPs in a block, and the chance that a haplotype's state carries to the next SNP


@dataclass
class Simulation:
    """A simulated data set and the truth about it."""

    views: dict[str, np.ndarray]
    """`voxels` (float32) and `snps` (int8), each (subjects, features)."""
    samples: pd.DataFrame
    """The outcome `score`, and `age`, `site`, `ancestry` and `family`."""
    planted: dict[str, np.ndarray]
    """Per view, the columns that carry the signal: the centres of the blobs, and the causal SNPs."""
    source: dict[str, np.ndarray]
    """Per view and column, the number of the planted feature whose blob or LD block it lies in, or else -1."""
    mask: nib.Nifti1Image
    snps: pd.DataFrame
    """`chromosome` and `position`, indexed by name."""

    def study(self) -> Study:
        """The data as an in-memory study."""
        return Study.from_arrays(self.views, samples=self.samples, features={"snps": self.snps})

    def write(self, folder: str | Path) -> None:
        """Write `maps/{id}_con.nii.gz`, `mask.nii.gz`, `genotypes.bed` (.bim, .fam) and `phenotypes.csv`."""
        folder = Path(folder)
        (folder / "maps").mkdir(parents=True)
        inside = np.asarray(self.mask.dataobj) > 0
        volume = np.zeros(inside.shape, np.float32)
        for subject, values in zip(self.samples.index, self.views["voxels"], strict=True):
            volume[inside] = values
            nib.save(_in_mni(volume, self.mask.affine), folder / "maps" / f"{subject}_con.nii.gz")
        nib.save(self.mask, folder / "mask.nii.gz")
        properties = {
            "fid": self.samples["family"],
            "iid": self.samples.index,
            "sid": self.snps.index,
            "chromosome": self.snps["chromosome"],
            "bp_position": self.snps["position"],
            "allele_1": ["A"] * len(self.snps),
            "allele_2": ["G"] * len(self.snps),
        }
        to_bed(folder / "genotypes.bed", self.views["snps"], properties=properties)
        self.samples.to_csv(folder / "phenotypes.csv")


def simulate(
    subjects: int = 362,
    voxels: int = 85_796,
    snps: int | np.ndarray = 98_804,
    *,
    seed: int = 0,
    planted: tuple[int, int] = (10, 5),
    signal: float = 0.75,
    loading: float = 0.5,
    heritability: float = 0.7,
    shared: bool = True,
    confounding: float = 0.0,
    family_size: int = 1,
) -> Simulation:
    """Simulate a study, by default of the size of Zille et al.'s.

    A latent trait ties the planted SNPs, the planted blobs and the outcome together.

    Parameters
    ----------
    subjects, voxels : int
        The sizes.
    snps : int or ndarray
        How many SNPs to simulate, or a (subjects, SNPs) matrix of real calls.
    seed : int
        It fixes everything.
    planted : tuple of int
        The numbers of blobs and of causal SNPs.
    signal : float
        The trait's correlation with the outcome, before age and site add to that. At 0 the outcome is noise.
    loading : float
        Its correlation with the centre of each blob.
    heritability : float
        The share of its variance that comes from the planted SNPs.
    shared : bool
        If False, each view has a trait of its own, and both predict the outcome.
    confounding : float
        The effect of `ancestry` on the outcome and the maps. It also shifts allele frequencies.
    family_size : int
        Siblings share haplotypes, and half of the noise of their maps and outcome.

    Returns
    -------
    Simulation
    """
    if min(subjects, voxels, family_size) < 1 or not 0 <= min(signal, loading) <= max(signal, loading) < 1:
        raise InputError("Sizes must be positive, and signal and loading at least 0 and below 1.")
    rng = np.random.default_rng(seed)
    family = np.arange(subjects) // family_size
    ancestry = rng.integers(2, size=family[-1] + 1)[family]
    calls = snps if isinstance(snps, np.ndarray) else _genotypes(rng, snps, family, ancestry, confounding)
    common = np.flatnonzero(calls.std(axis=0, dtype=np.float32) >= 0.5)
    causal = np.sort(rng.choice(common, planted[1], replace=False))
    genetic = _unit(_unit(calls[:, causal].astype(float)).sum(axis=1)) if len(causal) else np.zeros(subjects)
    trait = _blend(genetic, rng.standard_normal(subjects), np.sqrt(heritability))
    imaged = trait if shared else rng.standard_normal(subjects)
    age, site = rng.normal(17, 2, subjects).round(1), rng.integers(3, size=subjects)
    noise = _blend(rng.standard_normal(subjects)[family], rng.standard_normal(subjects), np.sqrt(0.5))
    score = _blend(_unit(trait + imaged), noise, signal) + 0.15 * (age - 17) + 0.2 * site + confounding * ancestry

    mask = _brain(voxels)
    maps, centres, blob = _maps(rng, mask, family, imaged * loading / np.sqrt(1 - loading**2), planted[0])
    if confounding:
        maps[ancestry == 1] += np.float32(confounding / 2) * _smooth_noise(rng, np.asarray(mask.dataobj) > 0)
    locus = np.full(calls.shape[1], -1)
    for number, block in enumerate(causal // _LD_BLOCK):
        locus[block * _LD_BLOCK : (block + 1) * _LD_BLOCK] = number
    samples = pd.DataFrame(
        {
            "score": score,
            "age": age,
            "site": np.array(["north", "east", "south"])[site],
            "ancestry": np.array(["A", "B"])[ancestry],
            "family": [f"fam{number:05d}" for number in family],
        },
        index=pd.Index([f"sub-{number:05d}" for number in range(subjects)], name="id"),
    )
    truth = {"voxels": centres, "snps": causal}, {"voxels": blob, "snps": locus}
    return Simulation({"voxels": maps, "snps": calls}, samples, *truth, mask, _positions(calls.shape[1]))


def _unit(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _blend(part: np.ndarray, rest: np.ndarray, correlation: float) -> np.ndarray:
    return correlation * part + (1 - correlation**2) ** 0.5 * rest


def _genotypes(
    rng: np.random.Generator, count: int, family: np.ndarray, ancestry: np.ndarray, confounding: float
) -> np.ndarray:
    """Each family has four parental haplotypes per block; an allele is a state that falls below its frequency."""
    blocks = -(-count // _LD_BLOCK)
    frequency = rng.uniform(0.08, 0.45, (blocks, 1)) + rng.uniform(-0.03, 0.03, (blocks, _LD_BLOCK))
    shifted = np.clip(frequency + min(confounding, 1) * rng.normal(0, 0.12, (blocks, 1)), 0.02, 0.98)
    frequencies = np.stack([frequency, shifted]).transpose(2, 0, 1).astype(np.float32)
    calls = np.empty((len(family), blocks, _LD_BLOCK), np.int8)
    for members in np.array_split(np.arange(family[-1] + 1), -(-len(family) * blocks // 200_000)):
        people = np.flatnonzero(np.isin(family, members))
        shape = (len(members), 4, blocks)
        inherited = rng.integers(2, size=(len(people), 2, blocks)) + np.array([0, 2])[:, None]
        where = np.ravel_multi_index(
            ((family[people] - members[:1])[:, None, None], inherited, np.arange(blocks)), shape
        )
        state = rng.random(shape, np.float32)
        for place in range(_LD_BLOCK):
            draw = rng.random(shape, np.float32)
            state = np.where(draw < _LD_CARRY, state, (1 - draw) / (1 - _LD_CARRY))
            calls[people, :, place] = (state.take(where) < frequencies[place][ancestry[people], None]).sum(axis=1)
    return np.ascontiguousarray(calls.reshape(len(family), -1)[:, :count])


def _positions(count: int) -> pd.DataFrame:
    per_chromosome = _LD_BLOCK * -(-count // (22 * _LD_BLOCK))
    chromosome, rank = np.divmod(np.arange(count), per_chromosome)
    position = 100_000 + 3_000 * rank + 400_000 * (rank // _LD_BLOCK)
    names = pd.Index([f"snp{number + 1}" for number in range(count)], name="feature")
    return pd.DataFrame({"chromosome": (chromosome + 1).astype(str), "position": position}, index=names)


@cache
def _template() -> tuple[np.ndarray, np.ndarray]:
    from nilearn.datasets import load_mni152_brain_mask

    image = load_mni152_brain_mask(resolution=1)
    return np.asarray(image.dataobj) > 0, image.affine


def _brain(voxels: int) -> nib.Nifti1Image:
    """The MNI brain mask at the spacing that gives it this many voxels, less a few at its base."""
    fine, affine = _template()
    fine, corner = fine[(box := ndimage.find_objects(fine.view(np.int8))[0])], [side.start for side in box]
    spacing = (fine.sum() / voxels) ** (1 / 3)
    while (inside := fine[np.ix_(*[np.arange(0, side, spacing).astype(int) for side in fine.shape])]).sum() < voxels:
        spacing *= 0.995
    upwards = np.argwhere(inside.T)[:, ::-1]
    inside[tuple(upwards[: len(upwards) - voxels].T)] = False
    return _in_mni(inside.astype(np.uint8), affine @ nib.affines.from_matvec(np.eye(3) * spacing, corner))


def _in_mni(volume: np.ndarray, affine: np.ndarray) -> nib.Nifti1Image:
    image = nib.Nifti1Image(volume, affine)
    image.set_sform(affine, "mni")
    return image


def _smooth_noise(rng: np.random.Generator, inside: np.ndarray) -> np.ndarray:
    field = ndimage.gaussian_filter(rng.standard_normal(inside.shape, np.float32), _SMOOTHING, mode="wrap")[inside]
    return field * np.float32((2 * np.sqrt(np.pi) * _SMOOTHING) ** 1.5)


def _maps(
    rng: np.random.Generator, mask: nib.Nifti1Image, family: np.ndarray, amplitude: np.ndarray, blobs: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The maps, the blobs' centres, and each voxel's blob.

    A blob has the shape of the noise's own correlation, so that its centre alone carries all that it says.
    """
    inside = np.asarray(mask.dataobj) > 0
    places = np.argwhere(inside)
    centres = np.sort(rng.choice(len(places), blobs, replace=False))
    pattern, blob = np.zeros(len(places), np.float32), np.full(len(places), -1)
    for number, centre in enumerate(centres):
        profile = np.exp(-np.square(places - places[centre]).sum(axis=1) / (4 * _SMOOTHING**2))
        pattern += profile
        blob[profile > 0.1] = number
    maps = np.empty((len(family), len(places)), np.float32)
    related = family[-1] + 1 < len(family)
    for subject in range(len(family)):
        if related and (subject == 0 or family[subject] != family[subject - 1]):
            familial = _smooth_noise(rng, inside)
        noise = _smooth_noise(rng, inside)
        maps[subject] = (_blend(familial, noise, 0.5**0.5) if related else noise) + amplitude[subject] * pattern
    return maps, centres, blob
