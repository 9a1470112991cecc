"""Association: each view is tested against the outcome, together with what the other views say of it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from coreg_dask.association.kinship import LARGEST_BLOCK, RelatedPairs
from coreg_dask.association.loci import Layout, error_rates
from coreg_dask.association.scan import NullDraws, Target, scan
from coreg_dask.association.whitening import Blocks, Whitening, site_weights, sparse_blocks
from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import InputError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Workspace, join
from coreg_dask.settings import MOST_FDR
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.spectrum import gram
from coreg_dask.steps.ancestry import chromosomes
from coreg_dask.steps.lending import FEWEST_SUBJECTS, HeldOutScore, Offer, lenders, may_lend
from coreg_dask.steps.loci import Association, ViewAssociation
from coreg_dask.steps.setup import Context

_ANGLES = np.radians([0, 25, 45, 62])  # of the mixes: at 0 the target is the outcome alone
_HIGH_FEATURES = 60  # So many features reach the floor in a null draw, unless the list of loci has to go deeper.
_LISTED_FALSE = 5
_PARTS_IN_BATCH = 6


@dataclass(frozen=True, eq=False)
class Tests:
    """An item is a chromosome, or the whole of any other view, in every draw."""

    parts: list[np.ndarray]
    genotypes: bool
    voxels: np.ndarray | None
    score: np.ndarray | None
    """What the other views lend, and NaN for a subject who has none of them."""
    mixes: np.ndarray
    pairs: RelatedPairs | None
    blocks: np.ndarray
    """Subjects of different blocks are taken to be independent."""
    panel: np.ndarray | None
    """If given, kinship comes from these SNPs, without those of the chromosome that is being tested."""
    draws: int
    floor: float
    batch = _PARTS_IN_BATCH

    @property
    def items(self) -> int:
        return len(self.parts)

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        assert design.outcome is not None and design.sites is not None
        view, everyone, found = workspace.views[0], Rows(design.active, design.covariates[:, :0]), []
        values = [design.outcome] if self.score is None else [design.outcome, self.score]
        draws = NullDraws(design, 2 * design.sites + np.isnan(values[-1]), self.draws)
        kinship = None if self.panel is None else gram(view, everyone, self.panel, np.float32)
        overall = self._targets(design, values, kinship, None)
        layout = Layout.of(overall[0].whitening.freedom, self.genotypes, self.voxels)
        for item in items:
            features, targets = self.parts[item].astype(np.int64), overall
            if kinship is not None and self.panel is not None:
                own = gram(view, everyone, np.intersect1d(self.panel, features), np.float32)
                targets = self._targets(design, values, kinship - own, overall)
            found.append(scan(workspace, features, targets, self.mixes, draws, self.floor, layout))
        if items.start == 0:
            whitening = overall[0].whitening
            shares = np.append(whitening.shares, [0.0, 0.0])
            found.append({"covariance": np.array([whitening.freedom, *shares[1:3], np.ptp(whitening.rows.root) > 0])})
        return join(found)

    def _targets(
        self, design: Design, values: list[np.ndarray], kinship: np.ndarray | None, start: list[Target] | None
    ) -> list[Target]:
        """The outcome and the score each get a whitening of their own, since one may be far more heritable."""
        assert design.sites is not None
        targets: list[Target] = []
        for k, each in enumerate(values):
            has, each = ~np.isnan(each), np.nan_to_num(each)
            weights = has.astype(float)
            if k or not design.binary:  # Two classes vary more where cases are common, and that is no noise.
                weights[has] = site_weights(design.rows(has).outcome(each)[0], design.sites[has])
            shares = start[k].whitening.shares if start and len(start[k].whitening.shares) > 1 else None
            whitening = Whitening.fitted(design.rows(weights), self._blocks(design, has, kinship), each, shares)
            first = targets[0].whitening if targets else None
            if (
                first
                and not first.blocks
                and not whitening.blocks
                and np.array_equal(first.rows.root, whitening.rows.root)
            ):
                whitening = first
            targets.append(Target(whitening, *whitening.outcome(each)))
        return targets

    def _blocks(self, design: Design, has: np.ndarray, kinship: np.ndarray | None) -> list[Blocks]:
        families, keep = design.families[has], np.flatnonzero(has)
        if kinship is not None:
            kinship = kinship if has.all() else kinship[np.ix_(has, has)]
            patterns = np.array([families[:, None] == families, kinship * (len(keep) / np.trace(kinship))], np.float32)
            return [Blocks(np.arange(len(keep))[None], patterns[:, None])]
        if self.pairs is None and np.sum(np.bincount(families) ** 2) < 1.02 * len(families):  # Hardly anyone has kin.
            return []
        return sparse_blocks(self.blocks[has], families, self.pairs and self.pairs.among(keep, len(has)))


def associate_views(context: Context) -> Association:
    population, metas, settings = context.population, context.setup.metas, context.settings
    cohort = population.cohort(every_view=False)
    has = {view: population.has(view)[cohort.keep] for view in metas}
    offers = {}
    for view, meta in metas.items():
        if has[view].sum() >= FEWEST_SUBJECTS and any(may_lend(meta, metas[other]) for other in metas if other != view):
            design = cohort.design.subset(has[view])
            arrays = context.executor([view], cohort.keep[has[view]])(f"score-{view}", HeldOutScore(), design)
            offers[view] = Offer.of(has[view], design, arrays)
    views = {
        view: _test_view(
            context, cohort, view, has[view], {each: offers[each] for each in lenders(view, offers, metas)}
        )
        for view in metas
    }
    views = {
        view: replace(each, correlation=offers[view].correlation) if view in offers else each
        for view, each in views.items()
    }
    return Association.of(context.setup, float(settings.fdr), settings.null_draws, population.describe(cohort), views)


def _test_view(
    context: Context, cohort: Cohort, view: str, has: np.ndarray, offers: dict[str, Offer]
) -> ViewAssociation:
    meta, population, keep = context.setup.metas[view], context.population, cohort.keep[has]
    design, draws = cohort.design.subset(has), context.settings.null_draws
    assert design.outcome is not None
    if len(keep) < len(design.covariates.T) + 3 and (not len(keep) or len(keep) < len(design.rows().basis) + 3):
        raise InputError(
            f"Only {len(keep)} of the subjects who can be used have view {view!r}. Leave it out of `views`."
        )
    score, mixes = None, np.ones((1, 1))
    if offers:
        lent = np.any([offer.has[has] for offer in offers.values()], axis=0)
        score = np.where(lent, sum(offer.correlation * offer.beyond[has] for offer in offers.values()), np.nan)
        # Where only some subjects have a score, its z rests on fewer of them, and counts less.
        mixes = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES) * np.sqrt(lent.mean())])
        mixes /= np.linalg.norm(mixes, axis=1, keepdims=True)
    pairs, structure, genotypes = population.pairs(keep), population.structure, meta.kind == "genotypes"
    related = pairs.matter(len(keep))
    own_kinship = related and view == structure.view and not population.given_pairs and len(keep) <= LARGEST_BLOCK
    on_grid = meta.kind == "image" and {"i", "j", "k"} <= set(meta.features)
    job = Tests(
        parts=[
            part.astype(np.int32) for part in (chromosomes(meta.features) if genotypes else [np.arange(meta.width)])
        ],
        genotypes=genotypes,
        voxels=meta.features[list("ijk")].to_numpy(np.int16) if on_grid else None,
        score=score,
        mixes=mixes,
        pairs=pairs if related and not own_kinship else None,
        blocks=_connected(design.families, pairs) if related and population.given_pairs else design.families,
        panel=structure.panel if own_kinship else None,
        draws=draws,
        floor=0.0,
    )
    high = _HIGH_FEATURES
    while True:
        floor = -ndtri(min(high / meta.width, 0.9) / 2)
        arrays = context.executor([view], keep)(f"loci-{view}", replace(job, floor=floor), design)
        found, complete = _reduce(arrays, mixes, draws, floor)
        if complete or high >= 0.9 * meta.width:
            method = "leave chromosome out" if own_kinship else "kinship" if related else "families"
            return ViewAssociation.of(arrays, found, len(keep), method, list(offers), design.binary)
        high *= 6


def _connected(families: np.ndarray, pairs: RelatedPairs) -> np.ndarray:
    """Blocks that hold every given pair, or if one would be too large for that, the families."""
    ends = families[pairs.first], families[pairs.second]
    links = coo_array((np.ones(len(pairs.first)), ends), shape=(families.max() + 1,) * 2)
    labels = connected_components(links, directed=False)[1][families]
    return labels if np.bincount(labels).max() <= LARGEST_BLOCK else families


def choose_mixes(arrays: Arrays, mixes: int, draws: int, floor: float) -> np.ndarray:
    """For each draw, the mix under which its loci stand highest. The observed data get no other treatment."""
    excess = np.square(arrays["height"]) - floor**2
    sums = np.bincount(arrays["draw"] * mixes + arrays["mix"], excess, (draws + 1) * mixes)
    return sums.reshape(-1, mixes).argmax(axis=1)


def _reduce(arrays: Arrays, mixes: np.ndarray, draws: int, floor: float) -> tuple[Arrays, bool]:
    """Return the observed loci with their error rates, and whether the floor was low enough for all worth listing."""
    chosen = choose_mixes(arrays, len(mixes), draws, floor)
    counts = arrays["mix"] == chosen[arrays["draw"]]
    draw, lead, height = (arrays[name][counts] for name in ("draw", "lead", "height"))
    order = np.flatnonzero(draw == 0)[np.argsort(-height[draw == 0], kind="stable")]
    rates = error_rates(height[order], height[draw > 0], draw[draw > 0] - 1, draws)
    listed = np.count_nonzero((rates["expected_false"] <= _LISTED_FALSE) | (rates["q"] <= MOST_FDR))
    at_floor, members = np.count_nonzero(draw) / draws, arrays["member_mix"] == chosen[0]
    found = {name: values[:listed] for name, values in {"lead": lead[order], "height": height[order], **rates}.items()}
    found |= {"member": arrays["member"][members], "owner": arrays["owner"][members], "mix": mixes[chosen[0]]}
    return found, bool(at_floor >= max(_LISTED_FALSE, MOST_FDR * len(order)))
