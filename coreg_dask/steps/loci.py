"""The record of the association step, and its tables of loci and of features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtr

from coreg_dask.association.scan import without_skew
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.jobs import Arrays
from coreg_dask.settings import Settings, check_option
from coreg_dask.steps.population import Relatedness
from coreg_dask.steps.setup import Setup

_MEDIAN_CHI_SQUARED = 0.45494
_REGION_COLUMNS = {"gene": "genes", "atlas": "atlas_regions", "table": "regions"}
_PLACES = ["chromosome", "position", "x", "y", "z"]


@dataclass(frozen=True, eq=False)
class ViewAssociation:
    n: Annotated[np.ndarray, "feature"]
    mean: Annotated[np.ndarray, "feature"]
    beta: Annotated[np.ndarray, "feature"]
    se: Annotated[np.ndarray, "feature"]
    p: Annotated[np.ndarray, "feature"]
    z_joint: Annotated[np.ndarray, "feature"]
    feature_locus: Annotated[np.ndarray, "feature"]
    """The number of its locus, from 1, or 0 for none."""
    lead: Annotated[np.ndarray, "locus"]
    height: Annotated[np.ndarray, "locus"]
    """The lead's joint z. For a SNP, it is what the stronger leads of its chromosome leave of that."""
    rates: Annotated[dict[str, np.ndarray], "locus"]
    subjects: int
    lenders: list[str]
    score_share: float
    """The share of the target's variance that is the lent score's, beyond the outcome."""
    covariance: str
    """How relatives were allowed for: "leave chromosome out", "kinship", "families" or "none"."""
    family_share: float
    kinship_share: float
    sites_weighted: bool
    correlation: float | None = None
    """Of this view's own held-out score with the outcome, where it was offered to others."""

    @classmethod
    def of(
        cls, arrays: Arrays, found: Arrays, subjects: int, method: str, lenders: list[str], binary: bool
    ) -> ViewAssociation:
        order, (freedom, family, kinship, weighted) = np.argsort(arrays["feature"]), arrays["covariance"].tolist()

        def as_t(z: np.ndarray) -> np.ndarray:
            """A z of the scan is a scaled correlation. The t of that correlation is what users know."""
            return z * np.sqrt(freedom / np.maximum(freedom + 1 - z * z, 1e-12))

        beta, se, mixed = arrays["beta"][order], arrays["se"][order], arrays["z"][order] @ found["mix"]
        skew = arrays["skew"][order]
        mixed, tested = without_skew(mixed, found["mix"][0] ** 3 * skew), without_skew(beta / se, binary * skew)
        number, locus = np.zeros((2, len(order)), np.int32)
        number[found["lead"]] = 1 + np.arange(len(found["lead"]))
        locus[found["member"]] = number[found["owner"]]
        return cls(
            n=arrays["n"][order],
            mean=arrays["mean"][order],
            beta=beta,
            se=se,
            p=2 * stdtr(arrays["freedom"][order], -np.abs(tested)),
            z_joint=np.where(np.isnan(beta), np.nan, as_t(mixed)),
            feature_locus=locus,
            lead=found["lead"],
            height=as_t(found["height"]) * np.sign(mixed[found["lead"]]),
            rates={name: found[name] for name in ("q", "expected_false", "p_fwe")},
            subjects=subjects,
            lenders=lenders,
            score_share=float(1 - found["mix"][0] ** 2),
            covariance=method if method != "families" or family else "none",
            family_share=family,
            kinship_share=kinship,
            sites_weighted=bool(weighted),
        )

    @property
    def z_outcome(self) -> np.ndarray:
        return self.beta / self.se

    @property
    def inflation(self) -> float | None:
        """The median squared z of the outcome, over what it would be with nothing to find."""
        known = self.z_outcome[~np.isnan(self.beta)]
        return float(np.median(known**2) / _MEDIAN_CHI_SQUARED) if len(known) else None

    @property
    def members(self) -> csr_array:
        """(loci, features), 1 for a member."""
        inside = np.flatnonzero(self.feature_locus)
        shape = len(self.lead), len(self.feature_locus)
        return csr_array((np.ones(len(inside)), (self.feature_locus[inside] - 1, inside)), shape=shape)


@dataclass(frozen=True, eq=False, repr=False)
class Association:
    """Each feature's test against the outcome, and the loci with their error rates.

    Attributes
    ----------
    loci : dict of DataFrame
        For each view, `loci_<view>.tsv`: the highest locus first, with its `q` and whether it is `found`.
    features : dict of DataFrame
        For each view, `association_<view>.tsv`: every feature's `beta`, `se`, `p` and so on.
    fdr : float
        The false discovery rate at which loci count as found.
    inflation : dict of float
        For each view, the median squared z over what it would be with nothing to find.
    relatedness : Relatedness
        What was found and done about ancestry and relatives.
    warnings : list of str
        What weakens the result.
    """

    setup: Setup
    fdr: float
    null_draws: int
    relatedness: Relatedness
    views: dict[str, ViewAssociation]
    warnings: list[str]
    selections: dict[str, csr_array] | None = None
    """In a run, what each refit selected. Like `region_sets`, it is stored with its own step."""
    region_sets: Sequence[RegionSet] = ()

    @classmethod
    def of(
        cls, setup: Setup, fdr: float, draws: int, relatedness: Relatedness, views: dict[str, ViewAssociation]
    ) -> Association:
        few = f"With only {draws} null draws, a lone locus cannot reach a q of {fdr:g}. Use more `null_draws`."
        return cls(setup, fdr, draws, relatedness, views, [few] * (1 / (draws + 1) > fdr))

    def at(self, fdr: float = Settings.fdr) -> Association:
        """Return the same tests, read at another false discovery rate."""
        check_option("fdr", fdr)
        again = Association.of(self.setup, float(fdr), self.null_draws, self.relatedness, self.views)
        return replace(self, fdr=again.fdr, warnings=again.warnings)

    def found(self, view: str) -> int:
        """How many of a view's loci are found. They are the first so many."""
        return int(np.count_nonzero(self.views[self.setup.view(view)].rates["q"] <= self.fdr + 1e-12))

    @property
    def inflation(self) -> dict[str, float | None]:
        return {view: each.inflation for view, each in self.views.items()}

    @cached_property
    def loci(self) -> dict[str, pd.DataFrame]:
        return {view: self._loci(view, each) for view, each in self.views.items()}

    @cached_property
    def features(self) -> dict[str, pd.DataFrame]:
        tables = {}
        for view, each in self.views.items():
            meta = self.setup.metas[view]
            table = meta.features.filter([*_PLACES, "allele", "other_allele"]).rename_axis("feature").reset_index()
            if meta.kind == "genotypes":
                table["allele_frequency"] = each.mean / 2
            columns = {name: getattr(each, name) for name in ("n", "beta", "se", "z_outcome", "p", "z_joint")}
            tables[view] = table.assign(
                **columns, locus=pd.arrays.IntegerArray(each.feature_locus, each.feature_locus == 0)
            )
        return tables

    def _loci(self, view: str, each: ViewAssociation) -> pd.DataFrame:
        features, members, count = self.setup.metas[view].features, each.members, len(each.lead)
        places = features.filter(_PLACES)
        table = pd.DataFrame(
            {
                "lead": features.index[each.lead],
                "z_joint": each.height,
                "z_outcome": each.z_outcome[each.lead],
                **each.rates,
            }
        )
        table = table.assign(found=np.arange(count) < self.found(view), size=np.diff(members.indptr))
        table = table.join(places.iloc[each.lead].reset_index(drop=True))
        inside = places[each.feature_locus > 0]
        by_locus = each.feature_locus[each.feature_locus > 0] - 1
        for axis in places.columns.drop("chromosome", errors="ignore"):
            known = inside[axis].where(inside[axis] > 0).astype("Int64") if axis == "position" else inside[axis]
            ends = ["start", "end"] if axis == "position" else [f"{axis}_min", f"{axis}_max"]
            table[ends] = known.groupby(by_locus).agg(["min", "max"]).reindex(table.index)
        for regions in self.region_sets:
            if regions.view == view and regions.kind in _REGION_COLUMNS:
                table[_REGION_COLUMNS[regions.kind]] = _region_names(regions, members, each.lead, places)
        table = table.assign(beta=each.beta[each.lead], se=each.se[each.lead], locus=1 + np.arange(count))
        if self.selections:
            table["frequency"] = ((self.selections[view] @ members.T) > 0).sum(axis=0) / self.selections[view].shape[0]
        return table

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.found(view):,} in {view}" for view in self.views)
        return f"<Association: loci found at a false discovery rate of {self.fdr:g}: {counts}>"


def _region_names(regions: RegionSet, members: csr_array, leads: np.ndarray, places: pd.DataFrame) -> list[str | None]:
    """For each locus, the regions that hold its lead, and then those of its other members, the nearest first."""
    at, members = places.drop(columns="chromosome", errors="ignore").to_numpy(float), members.copy()
    gaps = np.linalg.norm(at[members.indices] - at[leads.repeat(np.diff(members.indptr))], axis=1)
    members.data = (1 + np.nan_to_num(gaps)) ** -8.0
    weights = (members @ regions.members.T + members.shape[1] * regions.members[:, leads].T).tocsr()
    names, rows = (
        regions.table["region"].astype(str).to_numpy(),
        map(slice, weights.indptr[:-1], weights.indptr[1:], strict=True),
    )
    return [
        "; ".join(names[weights.indices[at][np.lexsort((weights.indices[at], -weights.data[at]))]]) or None
        for at in rows
    ]
