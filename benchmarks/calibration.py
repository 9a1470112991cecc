"""Calibration of the error bound, the permutation tests and the regions.

    python -m benchmarks.calibration

prints the tables of docs/calibration.md, which describes the method. Data set i has seed i.
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.cluster import KMeans

import coreg_dask as cd
from benchmarks.harness import markdown, one_thread_client

MAX_FALSE, LEVEL, PERMUTATIONS = 1, 0.05, 19
CONFOUNDED = {"confounding": 1.5, "family_size": 2}
NULL = {"subjects": 100, "voxels": 600, "snps": 600, "signal": 0.0, "shared": False, **CONFOUNDED}
DESIGN = {"outcome": "score", "covariates": ["age", "site", "ancestry"], "groups": "family", "progress": False}
PARCELLATIONS = 2, 4, 8, 16, 64
BANDS = 0, 0.1, 0.5, 0.8, 0.95, 1.0

Record = dict[str, Any]


def write_atlases(folder: Path) -> list[Path]:
    """Tables that divide the null data sets' brain into compact regions, from halves to small parcels."""
    example = cd.simulate(**NULL)
    places, names = np.argwhere(example.mask.get_fdata()), example.study().meta["voxels"].features.index
    files = [folder / f"atlas_{count}.csv" for count in PARCELLATIONS]
    for file, count in zip(files, PARCELLATIONS, strict=True):
        parcels = KMeans(count, n_init=1, random_state=0).fit_predict(places)
        pd.DataFrame({"feature": names, "region": parcels}).to_csv(file, index=False)
    return files


def null_records(seed: int, atlases: list[Path], *, controls: bool) -> Iterator[tuple[str, Record]]:
    """Nothing is true here: given the covariates, the outcome and the two views are independent."""
    study, design = cd.simulate(**NULL, seed=seed).study(), DESIGN | {"seed": seed}
    model = cd.MTCoReg(gamma=0.5, lam=0.16)
    sets = [cd.ld_blocks(study, "snps"), *(cd.read_regions(study, "voxels", file) for file in atlases)]
    pairs = cd.stability(model, study, scheme="pairs", **design)
    bounds = pairs.bounds(MAX_FALSE)
    for view, names in pairs.selected(max_false=MAX_FALSE).items():
        yield "false", {"what": view, "count": len(names), "bound": bounds[view].expected_false}
    rules = {"pairs, `--max-false 1`": [pairs.regions(each, max_false=MAX_FALSE) for each in sets]}
    for each, table in zip(sets, *rules.values(), strict=True):
        what = "LD blocks" if each.kind == "ld_block" else f"atlas of {len(table)} regions"
        yield "false", {"what": what, "count": table["selected"].sum(), "bound": MAX_FALSE}

    def rejects(model: Any, **options: Any) -> bool:
        return cd.permutation_test(model, study, permutations=PERMUTATIONS, folds=2, **options).p_value <= LEVEL

    tuned = design | {"gamma": 0.5, "lam": [0.25, 0.16]}
    yield "tests", {"test": "outcome (MT-CoReg)", "rejects": rejects(cd.MTCoReg(), **tuned)}
    yield "tests", {"test": "views (sparse CCA)", "rejects": rejects(cd.SparseCCA(lam=0.12, tol=0.01), **design)}
    if controls:
        ignoring = {"covariates": ["age", "site"], "groups": None, "genotype_pcs": 0, "kinship": "none"}
        unadjusted = rejects(cd.MTCoReg(), **tuned | ignoring)
        yield "tests", {"test": "control: outcome, ancestry and families ignored", "rejects": unadjusted}
        bootstrap = cd.stability(model, study, **design)
        rules["bootstrap, threshold 0.9"] = [bootstrap.regions(each) for each in sets]
        for view, names in bootstrap.selected().items():
            yield "false", {"what": f"control: {view}, bootstrap at 0.9", "count": len(names), "bound": np.nan}
    for rule, tables in rules.items():
        for row in pd.concat(tables[1:]).itertuples():
            yield "regions", {"rule": rule, "chance": row.chance, "frequency": row.frequency, "selected": row.selected}


def measure(nulls: int, controls: int) -> dict[str, pd.DataFrame]:
    """Every record, by table. The active Dask client does the work."""
    records: list[tuple[str, Record]] = []
    with tempfile.TemporaryDirectory() as folder:
        atlases = write_atlases(Path(folder))
        for seed in range(nulls):
            records += null_records(seed, atlases, controls=seed < controls)
    names = dict.fromkeys(name for name, _ in records)
    return {name: pd.DataFrame([record for table, record in records if table == name]) for name in names}


def mean(values: pd.Series) -> str:
    return f"{values.mean():.2f} ± {values.sem():.2f}"


def false_rows(records: pd.DataFrame) -> Iterator[Record]:
    for what, part in records.groupby("what", sort=False):
        bound = "none" if part["bound"].isna().all() else f"{part['bound'].mean():.2f}"
        yield {"Selected": what, "Data sets": len(part), "Mean false selections": mean(part["count"]), "Bound": bound}


def rejection_rows(records: pd.DataFrame) -> Iterator[Record]:
    for test, part in records.groupby("test", sort=False):
        rejected = int(part["rejects"].sum())
        low, high = binomtest(rejected, len(part)).proportion_ci()
        rate = {"Rejected": f"{rejected / len(part):.1%}", "95% interval": f"{low:.1%} to {high:.1%}"}
        yield {"Test": test, "Data sets": len(part), **rate}


def region_rows(records: pd.DataFrame) -> Iterator[Record]:
    bands = pd.cut(records["chance"], BANDS, include_lowest=True)
    for (rule, band), part in records.groupby(["rule", bands], observed=True):
        frequency, chance = part["frequency"], part["chance"]
        yield {
            "Rule": rule,
            "Chance": f"{max(band.left, 0):g} to {band.right:g}",
            "Regions": f"{len(part):,}",
            "Frequency ≥ 0.9": f"{(frequency >= 0.9).mean():.1%}",
            "Adjusted ≥ 0.9": f"{(frequency - chance >= 0.9 * (1 - chance)).mean():.1%}",
            "Selected": f"{part['selected'].mean():.1%}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nulls", type=int, default=100, help="null data sets")
    parser.add_argument("--controls", type=int, default=20, help="those of them that also get the controls")
    warnings.simplefilter("ignore")
    with one_thread_client():
        records = measure(**vars(parser.parse_args()))
    for name, rows in {"false": false_rows, "tests": rejection_rows, "regions": region_rows}.items():
        print(markdown(rows(records[name])), end="\n\n")


if __name__ == "__main__":
    main()
