"""Studies that once misled the default settings: python -m benchmarks.defaults

It prints two tables of docs/calibration.md: how often noise passes, and predictions beside scikit-learn's.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV
from sklearn.metrics import r2_score

import coreg_dask as cd
from benchmarks.harness import markdown, one_thread_client
from coreg_dask.steps.verdict import judge

QUIET = {"progress": False}


def noise(rng, subjects=100, width=30):
    return {name: rng.standard_normal((subjects, width)) for name in "ab"}, pd.DataFrame(
        {"y": rng.standard_normal(subjects)}
    )


def plain(rng):
    return cd.Study.from_arrays(*noise(rng)), {}


def gaps(rng):
    """A site shift, and 8% gaps, most of them in a fifth of the subjects."""
    (views, samples), site = noise(rng, 200, 100), np.arange(200) % 2
    rate = np.where(rng.random(200) < 0.2, 0.36, 0.01)[:, None]
    views = {
        name: np.where(rng.random(view.shape) < rate, np.nan, view + 4 * site[:, None]) for name, view in views.items()
    }
    return cd.Study.from_arrays(views, samples.assign(site=np.array(["x", "y"])[site])), {"covariates": "site"}


def gaps_of_patients(rng):
    (views, samples), site, ill = noise(rng, 200, 100), np.arange(200) % 2, np.arange(200) // 2 % 2
    rate = 0.3 * (site * ill)[:, None]
    views = {
        name: np.where(rng.random(view.shape) < rate, np.nan, view + 4 * site[:, None]) for name, view in views.items()
    }
    return cd.Study.from_arrays(views, samples.assign(y=ill, site=np.array(["x", "y"])[site])), {"covariates": "site"}


def _simulated(rng, **options):
    data = cd.simulate(160, 300, 5000, seed=int(rng.integers(2**31)), signal=0, planted=(1, 1), loading=0, **options)
    return cd.Study.from_arrays(data.views, data.samples.assign(y=data.samples["score"]), features={"snps": data.snps})


def ancestries(rng):
    return _simulated(rng, confounding=1.5), {"covariates": ["age", "site"]}


def siblings(rng):
    return _simulated(rng, family_size=4), {"covariates": ["age", "site"]}


def site_codes(rng):
    (views, samples), site = noise(rng), np.arange(100) % 4
    effect = np.array([0, 2, -1, 1.0])[site]
    views = {name: view + np.outer(effect, rng.standard_normal(30)) for name, view in views.items()}
    return cd.Study.from_arrays(views, samples.assign(y=samples["y"] + effect, site=site + 1)), {"covariates": "site"}


def noisy_site(rng):
    (views, samples), scale = noise(rng), np.where(np.arange(100) < 20, 3, 1)
    views = {name: view * scale[:, None] for name, view in views.items()}
    return cd.Study.from_arrays(views, samples.assign(y=samples["y"] * scale, site=np.where(scale > 1, "x", "y"))), {
        "covariates": "site"
    }


NULLS = {
    "Plain noise": plain,
    "A site shift and 8% gaps": gaps,
    "One site's patients have the gaps": gaps_of_patients,
    "Two ancestries": ancestries,
    "Siblings": siblings,
    "Sites coded 1 to 4": site_codes,
    "One site of 20 in 100 is three times as noisy": noisy_site,
}


def verdict(study, **options):
    return judge(
        cd.cross_validate("mtcoreg", study, **{"outcome": "y", "gamma": [0, 0.5], **QUIET} | options), None, None
    )


def passes(case, seed):
    study, options = NULLS[case](np.random.default_rng(seed))
    found = verdict(study, seed=seed, **options)
    return {"Predicted": found.outcome_predicted, "Views agree": found.views_agree}


def rejects(seed):
    study, options = noisy_site(np.random.default_rng(seed))
    options |= {"permutations": 19, "folds": 2, "seed": seed, **QUIET}
    outcome = cd.permutation_test(cd.MTCoReg(0.5), study, outcome="y", lam=[0.25, 0.12], **options)
    views = cd.permutation_test(cd.SparseCCA(0.2, tol=0.01), study, **options)
    return {"Predicted": outcome.p_value <= 0.05, "Views agree": views.p_value <= 0.05}


def third_view(seed):
    """Two views carry the outcome, and the question is whether a third, of noise, is credited."""
    rng = np.random.default_rng(seed)
    views, samples = noise(rng, 150)
    views = {name: view + np.outer(samples["y"], np.arange(30) < 3) for name, view in views.items()}
    found = verdict(cd.Study.from_arrays(views | {"c": rng.standard_normal((150, 30))}, samples), seed=seed)
    return {"Predicted": found.views["predicts"].iloc[2], "Views agree": found.pairs["agree"][1:].any()}


def null_rows(sets):
    cases = {case: lambda seed, case=case: passes(case, seed) for case in NULLS}
    cases |= {"The same, by permutation tests at 5%": rejects, "A view of noise beside two real ones": third_view}
    for case, call in cases.items():
        yield {"Study": case} | pd.DataFrame([call(seed) for seed in range(sets)]).mean().map("{:.1%}".format).to_dict()


def two_views(rng, kind, subjects):
    views = [rng.standard_normal((subjects, 200)) for _ in range(2)]
    if kind == "Both follow one trait":
        trait = rng.standard_normal(subjects)
        return [view + 0.6 * np.outer(trait, np.arange(200) < 6) for view in views], trait + 0.7 * rng.standard_normal(
            subjects
        )
    signal = sum(view[:, :6].sum(axis=1) for view in (views if kind == "Six true features in each view" else views[:1]))
    return views, 0.55 * signal + rng.standard_normal(subjects)


def explained(kind, seed, training=200):
    """The share of 2,000 new subjects' variance that each method explains."""
    views, y = two_views(np.random.default_rng(seed), kind, training + 2000)
    old, new = ([view[rows] for view in views] for rows in (np.s_[:training], np.s_[training:]))
    study = cd.Study.from_arrays(dict(zip("ab", old, strict=True)), pd.DataFrame({"y": y[:training]}))
    ours = cd.cross_validate("mtcoreg", study, outcome="y", **QUIET).best_model.fit(old, y[:training])
    lassos = [
        LassoCV(cv=10).fit(a, y[:training]).score(b, y[training:])
        for a, b in zip([*old, np.hstack(old)], [*new, np.hstack(new)], strict=True)
    ]
    return {
        "A run": r2_score(y[training:], ours.predict(new)),
        "`LassoCV`, best view": max(lassos[:2]),
        "`LassoCV`, all": lassos[2],
    }


def prediction_rows(sets):
    for kind in ("Six true features in one view", "Six true features in each view", "Both follow one trait"):
        means = pd.DataFrame([explained(kind, 1000 + seed) for seed in range(sets)]).mean()
        ratio = means.iloc[0] / means.iloc[1:].max()
        yield {"Study": kind} | means.map("{:.3f}".format).to_dict() | {"Ours over the better": f"{ratio:.3f}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nulls", type=int, default=100, help="data sets of each kind of noise")
    parser.add_argument("--predictions", type=int, default=20, help="data sets of each kind with a signal")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with one_thread_client():
        for rows, sets in ((prediction_rows, arguments.predictions), (null_rows, arguments.nulls)):
            if sets:
                print(markdown(rows(sets)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
