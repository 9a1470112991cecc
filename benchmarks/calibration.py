"""Calibration of the error bound, the permutation tests and the regions, and MT-CoReg's power beside the lasso's.

    python benchmarks/calibration.py

prints the tables of docs/calibration.md, which describes the method. Data set i has seed i.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client
from scipy.stats import binomtest
from sklearn.cluster import KMeans

import coreg_dask as cd

MAX_FALSE, LEVEL, PERMUTATIONS = 1, 0.05, 19
CONFOUNDED = {"confounding": 1.0, "family_size": 2}
NULL = {"subjects": 100, "voxels": 600, "snps": 600, "signal": 0.0, "shared": False, **CONFOUNDED}
PLANTED = {"subjects": 362, "voxels": 10_000, "snps": 4_000, **CONFOUNDED}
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
        unadjusted = rejects(cd.MTCoReg(), **tuned | {"covariates": ["age", "site"], "groups": None})
        yield "tests", {"test": "control: outcome, ancestry and families ignored", "rejects": unadjusted}
        bootstrap = cd.stability(model, study, **design)
        rules["bootstrap, threshold 0.9"] = [bootstrap.regions(each) for each in sets]
        for view, names in bootstrap.selected().items():
            yield "false", {"what": f"control: {view}, bootstrap at 0.9", "count": len(names), "bound": np.nan}
    for rule, tables in rules.items():
        for row in pd.concat(tables[1:]).itertuples():
            yield "regions", {"rule": rule, "chance": row.chance, "frequency": row.frequency, "selected": row.selected}


def power_records(seed: int, *, shared: bool, sizes: Record = PLANTED, **grid: Any) -> Iterator[tuple[str, Record]]:
    """Each model is tuned as a run tunes it, and then held to the same bound on the same half-samples."""
    simulation = cd.simulate(**sizes, seed=seed, shared=shared)
    study, design = simulation.study(), DESIGN | {"seed": seed}
    for name, model in {"lasso": cd.MTCoReg(gamma=0), "MT-CoReg": cd.MTCoReg()}.items():
        best = cd.cross_validate(model, study, folds=3, **grid, **design).best_model
        record = {"views": "share a signal" if shared else "share nothing", "model": name, "gamma": best.gamma}
        for view, names in cd.stability(best, study, scheme="pairs", **design).selected(max_false=MAX_FALSE).items():
            places = study.meta[view].features.index.get_indexer(names)
            source = simulation.source[view][places]
            record["exact"] = record.get("exact", 0) + np.isin(places, simulation.planted[view]).sum()
            record |= {f"true {view}": np.sum(source >= 0), f"false {view}": np.sum(source < 0)}
            record["sources"] = record.get("sources", 0) + len(set(source) - {-1})
        yield "power", record | {"true": record["true voxels"] + record["true snps"]}


def measure(nulls: int, controls: int, shared: int, unshared: int, **power: Any) -> dict[str, pd.DataFrame]:
    """Every record, by table. The active Dask client does the work, and `power` can shrink the power study."""
    records: list[tuple[str, Record]] = []
    with tempfile.TemporaryDirectory() as folder:
        atlases = write_atlases(Path(folder))
        for seed in range(nulls):
            records += null_records(seed, atlases, controls=seed < controls)
    for case, count in {True: shared, False: unshared}.items():
        for seed in range(count):
            records += power_records(seed, shared=case, **power)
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


def power_rows(records: pd.DataFrame) -> Iterator[Record]:
    for (views, model), part in records.groupby(["views", "model"], sort=False):
        lasso = records[(records["views"] == views) & (records["model"] == "lasso")]["true"].mean()
        yield {
            "The views": views,
            "Model": model,
            "Data sets": len(part),
            "Mean gamma": f"{part['gamma'].mean():.2f}",
            "True voxels": mean(part["true voxels"]),
            "True SNPs": mean(part["true snps"]),
            "Times the lasso's": f"{part['true'].mean() / lasso:.2f}" if lasso else "",
            "Sources found": mean(part["sources"]),
            "Planted features": mean(part["exact"]),
            "False voxels": mean(part["false voxels"]),
            "False SNPs": mean(part["false snps"]),
        }


def markdown(records: dict[str, pd.DataFrame]) -> str:
    makers = {"false": false_rows, "tests": rejection_rows, "regions": region_rows, "power": power_rows}
    tables = []
    for name in filter(records.__contains__, makers):
        rows = list(makers[name](records[name]))
        lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
        tables.append("\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines))
    return "\n\n".join(tables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nulls", type=int, default=200, help="null data sets")
    parser.add_argument("--controls", type=int, default=40, help="those of them that also get the controls")
    parser.add_argument("--shared", type=int, default=8, help="data sets whose views share a signal")
    parser.add_argument("--unshared", type=int, default=4, help="data sets with a separate signal in each view")
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    arguments = vars(parser.parse_args())
    # Fits this small spend their time in Python, where more threads would only wait for each other.
    with Client(processes=False, n_workers=1, threads_per_worker=1, **addresses):
        print(markdown(measure(**arguments)))


if __name__ == "__main__":
    main()
