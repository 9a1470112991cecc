"""Ancestry and relatedness, estimated from the genotypes of everyone who has them. No phenotype plays a part."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Annotated

import numpy as np
import pandas as pd

from coreg_dask.association import kinship
from coreg_dask.association.kinship import LARGEST_BLOCK, RelatedPairs
from coreg_dask.errors import InputError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Execute, Single, Workspace
from coreg_dask.solvers.prediction import LinearScore
from coreg_dask.solvers.spectrum import leading_axes
from coreg_dask.steps.ld_blocks import genome_order
from coreg_dask.store.meta import ViewMeta

_NOT_AUTOSOMES = {"X", "Y", "XY", "M", "MT", "PAR1", "PAR2"}
_UNPLACED_PARTS = 20


@dataclass(frozen=True, eq=False)
class Ancestry:
    """The components that serve as covariates."""

    view: str
    components: Annotated[np.ndarray, "study_subject, component"]
    """They are 0, the average, for a subject without genotypes."""
    projection: LinearScore
    """Gives new subjects their components."""


@dataclass(frozen=True, eq=False)
class Structure:
    """What the genotypes say of a study's subjects."""

    view: str | None = None
    panel: np.ndarray | None = None
    """The independent SNPs that were used."""
    ancestry: Ancestry | None = None
    pairs: RelatedPairs | None = None
    """None if the SNPs are too few to tell."""


def genotype_view(metas: Mapping[str, ViewMeta]) -> str | None:
    """The widest view of genotypes, whether or not it is analysed."""
    return max(
        (view for view, meta in metas.items() if meta.kind == "genotypes"),
        key=lambda view: metas[view].width,
        default=None,
    )


def chromosomes(features: pd.DataFrame) -> list[np.ndarray]:
    """Each chromosome's SNPs in order. Many SNPs with no chromosome are cut into runs that stand in for them."""
    order, codes = genome_order(features)
    if set(features["chromosome"]) == {"0"} and len(order) >= kinship.FEWEST_FOR_COMPONENTS:
        return np.array_split(order, _UNPLACED_PARTS)
    return np.split(order, np.flatnonzero(np.diff(codes)) + 1)


def _autosomes(features: pd.DataFrame) -> list[np.ndarray]:
    names = features["chromosome"].to_numpy()
    # PLINK numbers the human X, Y, XY and MT from 23 to 26. A species with a chromosome 27 has autosomes there.
    others = _NOT_AUTOSOMES | (set() if "27" in names else {"23", "24", "25", "26"})
    return [part for part in chromosomes(features) if str(names[part[0]]).upper().removeprefix("CHR") not in others]


def estimate_structure(
    execute: Execute, view: str, meta: ViewMeta, has: np.ndarray, count: int | None, relatives: bool
) -> Structure:
    """`has` marks the study's subjects with genotypes. A `count` of None takes the components that stand out."""
    parts, subjects = _autosomes(meta.features), int(has.sum())
    if not count and (meta.width < kinship.FEWEST_FOR_COMPONENTS or len(parts) < kinship.FEWEST_CHROMOSOMES):
        return Structure(view)
    parts = parts or chromosomes(meta.features)
    design = Design(None, np.empty((subjects, 0)), np.arange(subjects))
    sizes = np.array([len(part) for part in parts])
    arrays = execute("ancestry", Components(np.concatenate(parts).astype(np.int32), sizes, count), design)
    panel, used, ancestry, pairs = arrays["panel"], int(arrays["used"][0]), None, None
    if used:
        components = np.zeros((len(has), used))
        components[has] = arrays["components"][:, :used]
        ancestry = Ancestry(view, components, LinearScore.from_arrays(arrays, "score"))
    if relatives and len(panel) >= kinship.FEWEST_FOR_KINSHIP and len(parts) >= kinship.FEWEST_CHROMOSOMES:
        clear = int(arrays["clear"][0])
        found = execute(
            "kinship", Relatives(panel, arrays["components"][:, :clear], arrays["loadings"][:clear]), design
        )
        pairs = RelatedPairs(**found).renumbered(np.flatnonzero(has))
    return Structure(view, panel, ancestry, pairs)


@dataclass(frozen=True, eq=False)
class Components(Single):
    candidates: np.ndarray
    """The autosomes' SNPs, in the genome's order."""
    sizes: np.ndarray
    """How many of them each chromosome has."""
    count: int | None

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        view, rows = workspace.views[0], design.rows()
        panel = kinship.choose_panel(view, self.candidates)
        axes, squares = np.empty((0, len(rows))), np.empty(0)
        if len(panel):
            axes, squares = leading_axes(view, rows, panel, max(kinship.SPECTRUM, self.count or 0))
        if len(axes) < (self.count or 0):
            raise InputError(f"The genotypes have only {len(axes)} principal components. Lower `genotype_pcs`.")
        loadings = np.hstack([axes[:, :0], *(axes @ columns.T for _, columns, _ in rows.chunks(view, panel))])
        clear = self._clear(squares, loadings, panel, len(rows))
        used = clear if self.count is None else self.count
        # Components get mean square 1, and the sign at which their largest loading is positive.
        signs = np.array([np.sign(each[np.abs(each).argmax()]) for each in loadings])[:, None]
        order = np.argsort(panel)
        score = LinearScore.of(view, rows, panel[order], (signs * loadings / squares[:, None])[:used, order])
        found = {"components": (signs * axes).T / rows.root[:, None], "loadings": signs * loadings}
        return {"panel": panel, "clear": np.array([clear]), "used": np.array([used]), **found, **score.arrays("score")}

    def _clear(self, squares: np.ndarray, loadings: np.ndarray, panel: np.ndarray, subjects: int) -> int:
        """Ancestry shows on every chromosome. A component that one of them carries is a stretch of LD."""
        if len(panel) < kinship.FEWEST_FOR_COMPONENTS:
            return 0
        chromosome = np.arange(len(self.sizes)).repeat(self.sizes)[np.isin(self.candidates, panel)]
        count, fair = min(kinship.standing_out(squares), subjects // 20), np.bincount(chromosome) / len(panel)
        while count and (np.bincount(chromosome, loadings[count - 1] ** 2) / squares[count - 1] - fair).max() > 0.3:
            count -= 1
        return count


@dataclass(frozen=True, eq=False)
class Relatives:
    """An item is one tile of the matrix of all pairs of subjects, so memory does not grow with their number."""

    panel: np.ndarray
    components: np.ndarray
    loadings: np.ndarray
    batch = 1

    @property
    def tiles(self) -> list[tuple[slice, slice]]:
        ranges = [slice(start, start + LARGEST_BLOCK) for start in range(0, len(self.components), LARGEST_BLOCK)]
        return list(combinations_with_replacement(ranges, 2))

    @property
    def items(self) -> int:
        return len(self.tiles)

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        tile = self.tiles[items.start]
        return vars(kinship.related_pairs(workspace.views[0], self.panel, self.components, self.loadings, *tile))
