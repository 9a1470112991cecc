"""The sources that each method finds at equal error: python -m benchmarks.comparison

It prints the first tables of docs/calibration.md. The peers need `pip install ipss`, and R with susieR.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import coreg_dask as cd
from benchmarks.cohorts import FAR, NEAR, cohort, unit
from benchmarks.harness import markdown, one_thread_client

KINDS, VIEWS = ("strong", "shared", "separate"), ("voxels", "snps")
FIRST_SEED = 1000
"""The method's constants were set on seeds below 100."""
SUSIE = """
arguments <- commandArgs(TRUE); n <- as.integer(arguments[2])
values <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), nrow = n)
fit <- suppressMessages(susieR::susie(values[, -1], values[, 1], L = 15, coverage = 0.9, min_abs_corr = 0.5))
for (k in which(fit$V > 1e-9)) cat(which.max(fit$alpha[k, ]) - 1, max(fit$alpha[k, ]), k %in% fit$sets$cs_index, "\\n")
"""
# Each method gives, for a view, a table of the `feature`, its `evidence`, and whether its own rule has it `chosen`.


def ranking(features, evidence, chosen):
    return pd.DataFrame(
        {"feature": np.asarray(features, int), "evidence": np.asarray(evidence), "chosen": np.asarray(chosen)}
    )


def associate(data):
    study = data.study()
    for view, loci in cd.associate(study, outcome="y", progress=False).loci.items():
        leads = study.meta[view].features.index.get_indexer(loci["lead"])
        yield view, ranking(leads, -loci["expected_false"], loci["expected_false"] <= 1)


def bootstrap(data):
    """The selection frequencies of a tuned MT-CoReg."""
    study, options = data.study(), {"outcome": "y", "progress": False}
    stable = cd.stability(cd.cross_validate(cd.MTCoReg(), study, **options).best_model, study, **options)
    for view in VIEWS:
        top = stable.ever_selected(view)[:300]
        yield view, ranking(top, stable.shares(view)[top], stable.shares(view)[top] >= 0.9)


def t_test(data):
    for view, (varying, values) in standardised(data).items():
        r, n = values.T @ unit(data.samples["y"].to_numpy()) / len(values), len(values)
        p = 2 * stats.t.sf(np.abs(r) * np.sqrt((n - 2) / (1 - r**2)), n - 2)
        top = np.argsort(p)[:2000]
        yield view, ranking(varying[top], -p[top], p[top] <= 1 / len(p))


def ipss_lasso(data):
    from ipss import ipss

    for view, (varying, values) in standardised(data).items():
        scores = pd.Series(ipss(values, data.samples["y"].to_numpy(), selector="l1")["efp_scores"]).nsmallest(300)
        yield view, ranking(varying[scores.index], -scores, scores <= 1)


def susie(data):
    """The most probable feature of each single effect. Its own rule is that the effect has a 90% credible set."""
    for view, (varying, values) in standardised(data).items():
        with tempfile.TemporaryDirectory() as folder:
            np.vstack([data.samples["y"], values.T]).tofile(file := Path(folder, "values"))
            lines = subprocess.check_output(["Rscript", "-e", SUSIE, file, str(len(values))], text=True).split()
        top, probability, has_set = np.reshape(lines, (-1, 3)).T
        yield (
            view,
            ranking(varying[top.astype(int)], probability.astype(float) + (has_set == "TRUE"), has_set == "TRUE"),
        )


METHODS = {
    "associate": associate,
    "t-test": t_test,
    "ipss": ipss_lasso,
    "susieR": susie,
    "bootstrap": bootstrap,
}


def standardised(data):
    varying = {view: np.flatnonzero(values.std(axis=0)) for view, values in data.views.items()}
    return {view: (at, unit(data.views[view][:, at].astype(float))) for view, at in varying.items()}


def events(data, view, ranked):
    """Going down a ranking: each first find of a source, and each new false locus.

    False features that correlate 0.3 with an earlier one count once, so no method pays twice for one mistake.
    """
    found, false = set(), []
    for row in ranked.sort_values("evidence", ascending=False, kind="stable").itertuples():
        ties, values = data.ties[view][:, row.feature], unit(data.views[view][:, row.feature].astype(float))
        if ties.max() >= NEAR and ties.argmax() not in found:
            found.add(ties.argmax())
            yield {"evidence": row.evidence, "chosen": row.chosen, "true": True}
        elif ties.max() < FAR and all(abs(values @ other) < NEAR * len(values) for other in false):
            false.append(values)
            yield {"evidence": row.evidence, "chosen": row.chosen, "true": False}
            if len(false) > 15:
                return


def measure(sets, methods, kinds=KINDS, first_seed=FIRST_SEED, **sizes):
    rows = []
    for kind in kinds:
        for seed in range(first_seed, first_seed + sets):
            data = cohort(kind, seed, **sizes)
            for method in methods:
                for view, ranked in METHODS[method](data):
                    rows += [
                        {"kind": kind, "view": view, "method": method, **each} for each in events(data, view, ranked)
                    ]
    return pd.DataFrame(rows)


def at_equal_error(part, sets):
    """The sources found down to the evidence at which there is one false locus for each data set."""
    false = part["evidence"][~part["true"]].sort_values(ascending=False)
    cut = false.iloc[sets] if len(false) > sets else -np.inf
    return (part["true"] & (part["evidence"] > cut)).sum() / sets


def tables(records, sets):
    def by_own_rule(part):
        return (
            f"{(part['chosen'] & part['true']).sum() / sets:.1f} ({(part['chosen'] & ~part['true']).sum() / sets:.2f})"
        )

    for cell in (by_own_rule, lambda part: f"{at_equal_error(part, sets):.2f}"):
        yield markdown(
            {"Method": method}
            | {
                f"{kind.title()}, {view}": cell(part)
                for (kind, view), part in own.groupby(["kind", "view"], sort=False)
            }
            for method, own in records.groupby("method", sort=False)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20, help="data sets of each kind")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with one_thread_client():
        records = measure(arguments.sets, arguments.methods, arguments.kinds, arguments.first_seed)
    print("\n\n".join(tables(records, arguments.sets)))


if __name__ == "__main__":
    main()
