"""What the report says and tabulates of the loci."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from coreg_dask.analysis.findings import Findings
from coreg_dask.design.coding import some
from coreg_dask.report.tables import NONE, PageTable, fixed
from coreg_dask.report.words import coordinates, counted, feature_noun, listed, percent

_FEWEST, _MOST, _MOST_LINKS = 5, 25, 12
_REGIONS = {"genes": "genes", "atlas_regions": "atlas regions", "regions": "regions"}


def describe(result: Findings, view: str) -> str:
    """How a view was tested."""
    assert result.association
    tests, found = result.association.views[view], result.association.found(view)
    text = f"{counted(found, 'locus') if found else 'No locus'} {'were' if found > 1 else 'was'} found"
    text += f" in {tests.subjects:,} subjects."
    if tests.score_share:
        text += (
            f" The test was against the outcome together with what {listed(tests.lenders)} "
            f"{'says' if len(tests.lenders) == 1 else 'say'} of it, so a locus can be found where the outcome alone "
            "shows little. The table has both z."
        )
    if tests.covariance != "none":
        share = percent(tests.family_share + tests.kinship_share)
        text += f" Likeness between relatives accounts for {share} of the outcome's variance."
    return text + " Subjects of noisier sites counted less." * tests.sites_weighted


def of_view(result: Findings, view: str) -> Iterator[PageTable]:
    assert result.association
    found, table = result.association.found(view), result.association.loci[view]
    if not len(table := table.head(np.clip(found + 2, _FEWEST, _MOST))):
        return
    noun = feature_noun(result.metas[view])
    words = {"locus": [str(number) for number in table["locus"]], **place_columns(table)}
    numbers = {f"{noun}s": fixed(table["size"], 0), "effect": [f"{beta:.3g}" for beta in table["beta"]]}
    numbers["z"] = fixed(table["z_outcome"], 1)
    if not np.allclose(table["z_joint"], table["z_outcome"], atol=0.05):
        numbers["joint z"] = fixed(table["z_joint"], 1)
    numbers["q"] = [f"{q:.2g}" for q in table["q"]]
    if result.model.selects:
        numbers["frequency"] = fixed(table["frequency"], 2)
    unit = "copy of the counted allele" if noun == "SNP" else f"unit of the peak {noun}"
    note = (
        f"The effect is the change in {result.settings.outcome} for each {unit}, and is overstated where a locus only "
        "just passes. q is the lowest false discovery rate at which the locus is found. "
        + "The frequency is the share of the joint model's refits that use any of its members. " * result.model.selects
        + f"{found - len(table):,} more were found. " * (found > len(table))
        + f"All are in loci_{view}.tsv."
    )
    yield PageTable(f"The highest loci in {view}", note, words, numbers, table["found"].tolist(), "found")


def place_columns(table: pd.DataFrame) -> dict[str, Sequence[str]]:
    """Each locus's peak, and where it lies."""
    words: dict[str, Sequence[str]] = {"peak": table["lead"].tolist()}
    if {"x", "y", "z"} <= set(table):
        words["x, y, z"] = [coordinates(place) for place in table[list("xyz")].to_numpy()]
    if "start" in table and table["start"].notna().any():
        words["extent"] = [_range(*ends) for ends in table[["chromosome", "start", "end"]].itertuples(index=False)]
    for column, heading in _REGIONS.items():
        if column in table:
            words[heading] = [some(names.split("; "), 3) if isinstance(names, str) else NONE for names in table[column]]
    return words


def _range(chromosome: str, start: int, end: int) -> str:
    if pd.isna(start):
        return f"chr{chromosome}"
    first, last = (f"{place / 1e6:.2f}" for place in (start, end))
    return f"chr{chromosome}: {first if first == last else f'{first}-{last}'} Mb"


def links(result: Findings) -> Iterator[PageTable]:
    if not result.links or not result.association or not len(table := result.links.table(result.association)):
        return
    top = table.head(_MOST_LINKS)
    sides = {
        name: [
            f"{view} {locus}: {lead}" for view, locus, lead in top[[f"view_{k}", f"locus_{k}", f"lead_{k}"]].to_numpy()
        ]
        for name, k in (("locus", 1), ("with locus", 2))
    }
    numbers = {"r": fixed(top["correlation"], 2), "r given the outcome": fixed(top["partial"], 2)}
    note = (
        "Two loci that both follow the outcome correlate for that reason alone. The second r is what is left of it. "
        f"These subjects also chose the loci, so both are overstated. All {len(table):,} pairs are in links.tsv."
    )
    yield PageTable("The loci that go together most", note, sides, numbers)
