"""Boutte and Liu (2010): sparse CCA of 50 maps with SNP-like data, with copy numbers, and under high noise."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import Outcome, main
from matplotlib.figure import Figure

import coreg_dask as cd

SUBJECTS, SLICES, LINKED_GENES, COPY_NUMBERS = 50, 16, 30, 100


class Case(NamedTuple):
    noise: float
    """The variance of the maps' noise. That of the embedded trait is 1."""
    copies: bool
    lam: tuple[float, float]
    """The paper's."""
    gene_grid: tuple[float, ...]


CASES = {
    "SNP-like": Case(1.0, False, (0.015, 0.065), (0.01, 0.04, 0.065)),
    "copy number": Case(1.0, True, (0.016, 0.3), (0.1, 0.3, 0.45)),
    "high noise": Case(1.5, False, (0.008, 0.062), (0.01, 0.04, 0.062)),
}


def linked_voxels(side: int, count: int) -> np.ndarray:
    """Two balls, one on each side of the volume."""
    places = np.indices((SLICES, side, side)).reshape(3, -1).T
    centres = np.array([[SLICES / 2, side / 2, side / 4], [SLICES / 2, side / 2, 3 * side / 4]]) - 0.5
    distance = np.linalg.norm(places[:, None] - centres, axis=2).min(axis=1)
    return np.isin(np.arange(len(places)), np.argsort(distance, kind="stable")[:count])


def generate(seed: int, case: Case, linked: np.ndarray, genes: int, correlation: float) -> list[np.ndarray]:
    """Each view has a latent trait, which its linked features carry on top of their noise."""
    rng = np.random.default_rng(seed)
    traits = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], SUBJECTS, method="cholesky").T
    maps = np.outer(traits[0], linked) + case.noise**0.5 * rng.normal(size=(SUBJECTS, len(linked)))
    width = COPY_NUMBERS if case.copies else genes
    markers = np.outer(traits[1], np.arange(width) < LINKED_GENES) + rng.normal(size=(SUBJECTS, width))
    return [
        maps,
        np.clip(np.round(2 + markers / markers.std(axis=0)), 0, 4).astype(np.int8) if case.copies else markers,
    ]


def recovery(fit: cd.SparseCCA, linked: np.ndarray) -> dict[str, float]:
    voxels, genes = (weights != 0 for weights in fit.theta_)
    counts = {"true_voxels": voxels[linked], "false_voxels": voxels[~linked]}
    counts |= {"true_genes": genes[:LINKED_GENES], "false_genes": genes[LINKED_GENES:]}
    return {name: chosen.sum() for name, chosen in counts.items()} | {"unconverged": float(not fit.converged_)}


def experiment(
    side: int = 36, voxels: int = 1500, genes: int = 10_000, draws: int = 10, folds: int = 5, correlation: float = 0.5
) -> Outcome:
    """The first draw is cross-validated and drawn. All draws are fitted at the paper's penalties."""
    linked, rows = linked_voxels(side, voxels), {}
    figure = Figure((13, 10), layout="constrained")
    for axes, (name, case) in zip(figure.subplots(3, 3, width_ratios=(2, 2, 3)), CASES.items(), strict=True):
        views = generate(0, case, linked, genes, correlation)
        study = cd.Study.from_arrays(
            dict(zip(("voxels", "genes"), views, strict=True)), pd.DataFrame(index=range(SUBJECTS))
        )
        grid = list(product((0.005, case.lam[0], 0.03), case.gene_grid))
        tuned = cd.cross_validate(cd.SparseCCA(), study, lam=grid, folds=folds, progress=False)
        scores = tuned.table.set_index(["lam_voxels", "lam_genes"])
        for label, lam in {"first draw, tuned": tuned.point.lam, "first draw": case.lam}.items():
            fit = cd.SparseCCA(lam).fit(views)
            held_out = scores.loc[lam, ["correlation", "correlation_se"]].to_dict()
            rows[name, label] = {"lam_voxels": lam[0], "lam_genes": lam[1]} | recovery(fit, linked) | held_out
        draw(axes, name, views[0][0], fit, linked.reshape(SLICES, side, side))
        others = (
            cd.SparseCCA(case.lam).fit(generate(seed, case, linked, genes, correlation)) for seed in range(1, draws)
        )
        rows[name, f"mean of {draws}"] = (
            pd.DataFrame([recovery(each, linked) for each in (fit, *others)]).mean().to_dict()
        )
    return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["case", "fit"])), figure


def draw(axes: np.ndarray, name: str, sample: np.ndarray, fit: cd.SparseCCA, linked: np.ndarray) -> None:
    def mosaic(values: np.ndarray) -> np.ndarray:
        return np.vstack([np.hstack(row) for row in np.split(values.reshape(linked.shape), 4)])

    limit = np.abs(fit.theta_[0]).max() or 1
    axes[0].imshow(mosaic(sample), cmap="gray")
    axes[1].imshow(mosaic(fit.theta_[0]), cmap="RdBu_r", vmin=-limit, vmax=limit)
    for ax, title in zip(axes, (f"{name}: one map", "Voxel weights; linked voxels outlined"), strict=False):
        ax.contour(mosaic(linked), [0.5], colors="C2", linewidths=0.6)
        ax.set(title=title, xticks=[], yticks=[])
    axes[2].axvspan(-0.5, LINKED_GENES - 0.5, color="0.9")
    axes[2].bar(np.arange(100), fit.theta_[1][:100])
    axes[2].set(title="Weights of the first 100 markers; linked ones shaded", xlabel="marker")


if __name__ == "__main__":
    main(experiment, __file__, __doc__)
