"""How the report names and counts things."""

from collections.abc import Iterable, Mapping
from pathlib import PureWindowsPath
from typing import Any

from coreg_dask.analysis.findings import Findings
from coreg_dask.store.meta import ViewMeta

Facts = dict[str, Any]
"""The content of `summary.json`."""

REGION_NOUNS = {"ld_block": "LD block", "atlas": "atlas region", "gene": "gene", "table": "region"}
_FEATURE_NOUNS = {"image": "voxel", "surface": "surface point", "genotypes": "SNP", "table": "feature"}
_PLURALS = {"locus": "loci", "class": "classes"}
STAGES = {
    "tuning": "cross-validation",
    "refits": "the refits",
    "lasso": "the lasso's refits",
    "path": "the stability path",
    "nested": "the outer folds",
    "permutations": "the permutations",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else _PLURALS.get(noun, f'{noun}s')}"


def listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def with_error(scores: Mapping[str, float], name: str, decimals: int = 2) -> str:
    error = scores[f"{name}_se"]
    decimals += 0 < error < 10**-decimals / 2
    return f"{scores[name]:.{decimals}f} \N{PLUS-MINUS SIGN} {error:.{decimals}f}"


def feature_noun(meta: ViewMeta) -> str:
    return "parcel" if meta.geometry.get("suffix") == ".pscalar.nii" else _FEATURE_NOUNS[meta.kind]


def features_of(result: Findings, view: str) -> str:
    """Such as "features of mrna"; but a view named snps has just "SNPs"."""
    plural = f"{feature_noun(result.metas[view])}s"
    return plural if plural.lower() == view.lower() else f"{plural} of {view}"


def coordinates(place: Iterable[float]) -> str:
    return f"{', '.join(f'{round(value, 1) + 0.0:g}' for value in place)} mm"


def draws(result: Findings) -> str:
    if result.settings.scheme == "pairs":
        return f"{result.settings.resamples // 2:,} complementary pairs of half-samples"
    return counted(result.settings.resamples, "bootstrap sample")


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def file_name(path: str) -> str:
    """Without its folders, which say where and under whose name the data lie. It splits at either kind of slash."""
    return PureWindowsPath(path).name


def adjusted_for(result: Findings) -> list[str]:
    components = result.setup.relatedness.components
    return [*result.settings.covariates, *[counted(components, "ancestry component")] * bool(components)]
