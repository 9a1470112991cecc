"""Who can be used for which view, and how they are related. It turns the phenotypes into the cohorts of the steps."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from coreg_dask.association.kinship import RelatedPairs, join_families
from coreg_dask.design.cohort import Cohort
from coreg_dask.resampling.jobs import Executor
from coreg_dask.settings import Settings
from coreg_dask.steps.ancestry import Structure, estimate_structure, genotype_view
from coreg_dask.steps.outliers import FEWEST_FEATURES, Outliers
from coreg_dask.store.meta import UNCUT, ViewMeta

ON_ANOTHER_SCALE = "is on another scale in"


@dataclass(frozen=True)
class Relatedness:
    """What was found and done about ancestry and relatives."""

    source: str
    """"genotypes", "file", "too few SNPs", "no genotypes" or "off"."""
    snps: int
    """The independent SNPs that were used."""
    components: int
    pairs: int
    """Of cousins or closer, among those who are used."""
    families: int | None
    """None if everyone is resampled alone."""


class Estimates(dict[object, Structure]):
    """Those of one study. Outcomes that are analysed side by side wait for the first to make them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Population:
    samples: pd.DataFrame
    present: pd.DataFrame
    family_ids: pd.Series | None
    metas: Mapping[str, ViewMeta]
    settings: Settings
    executor: Executor
    given_pairs: RelatedPairs | None = None
    """From the user's kinship file."""
    known: Estimates = field(default_factory=Estimates)

    @cached_property
    def structure(self) -> Structure:
        view, settings = genotype_view(self.metas), self.settings
        if view is None or (settings.genotype_pcs == 0 and settings.kinship):
            return Structure(view)
        has = self.present[view.removesuffix(UNCUT)].to_numpy()
        options = settings.genotype_pcs, settings.kinship is None
        with self.known.lock:
            if (view, options) not in self.known:
                execute = self.executor([view], np.flatnonzero(has))
                self.known[view, options] = estimate_structure(execute, view, self.metas[view], has, *options)
            return self.known[view, options]

    def pairs(self, keep: np.ndarray) -> RelatedPairs:
        return (self.given_pairs or self.structure.pairs or RelatedPairs.none()).among(keep, len(self.samples))

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """For each subject and analysed view, whether the view is on another scale than the others'."""
        found = self.present[list(self.settings.views)] & False
        cohort = Cohort.of(self.samples, self.settings, exclusions(self.present, self.settings, every_view=False))
        for view in () if self.settings.keep_outliers else found:
            if self.metas[view].kind != "genotypes" and self.metas[view].width >= FEWEST_FEATURES:
                keep = cohort.keep[has := self.present[view].to_numpy()[cohort.keep]]
                if len(keep) >= FEWEST_FEATURES:
                    outlier = self.executor([view], keep)(f"scale-{view}", Outliers(), cohort.design.subset(has))[
                        "outlier"
                    ]
                    found.iloc[keep[outlier], found.columns.get_loc(view)] = True
        return found

    def has(self, view: str) -> np.ndarray:
        return (self.present[view] & ~self.outliers[view]).to_numpy()

    def cohort(self, *, every_view: bool) -> Cohort:
        """Those who have every analysed view, or any, with the ancestry components and their whole families."""
        cohort = Cohort.of(
            self.samples, self.settings, exclusions(self.present, self.settings, every_view, self.outliers)
        )
        design, keep, ancestry = cohort.design, cohort.keep, self.structure.ancestry
        if ancestry:
            design = replace(design, covariates=np.hstack([design.covariates, ancestry.components[keep]]))
        if self.settings.kinship != "none":
            ids = np.full(len(keep), -1) if self.family_ids is None else pd.factorize(self.family_ids.iloc[keep])[0]
            design = replace(design, families=join_families(design.families, ids, self.pairs(keep)))
        warnings = [
            f"In {view}, {count:,} of the subjects had values on another scale than the rest, so that view was not "
            "used for them. Correct their files, or keep them with `keep_outliers`."
            for view, count in self.outliers.sum().items()
            if count
        ]
        return replace(cohort, design=design, warnings=warnings)

    def outlier_names(self) -> list[str]:
        """Sentences for the person who runs the analysis. They name subjects, so they stay out of the report."""
        return [
            f"Subject {subject!r} {ON_ANOTHER_SCALE} {view}, and was left out of it."
            for view in self.outliers
            for subject in self.outliers.index[self.outliers[view]][:20]
        ]

    def describe(self, cohort: Cohort) -> Relatedness:
        structure, families = self.structure, int(cohort.design.families.max()) + 1
        source = (
            "no genotypes" if structure.view is None else "too few SNPs" if structure.pairs is None else "genotypes"
        )
        return Relatedness(
            source="off" if self.settings.kinship == "none" else "file" if self.given_pairs else source,
            snps=0 if structure.panel is None else len(structure.panel),
            components=structure.ancestry.components.shape[1] if structure.ancestry else 0,
            pairs=int(self.pairs(cohort.keep).close.sum()),
            families=families if families < len(cohort.keep) else None,
        )


def exclusions(
    present: pd.DataFrame, settings: Settings, every_view: bool, outliers: pd.DataFrame | None = None
) -> pd.Series:
    """Why each subject who lacks one of the analysed views, or all of them, cannot be used."""
    views = list(settings.views)
    reasons = pd.Series("", present.index)
    usable = present[views] if outliers is None else present[views] & ~outliers
    for view in reversed(views):
        reasons = reasons.mask(~usable[view], f"{ON_ANOTHER_SCALE} {view}").mask(~present[view], f"lacks view {view}")
    return reasons[~usable.all(axis=1) if every_view else ~usable.any(axis=1)]
