"""Reads run format 1, which release 0.1.0 wrote.

That format holds fits but no decisions. This module makes them again as that release did: who was used and how they
were coded, the grid, the chosen point, the thresholds and the verdict. Its rules are copies on purpose, and must not
follow the rest of the package. It shares only what defines a number, such as a held-out score or a published bound.
"""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from coreg_dask.design.coding import Covariate, Outcome
from coreg_dask.design.cohort import Cohort
from coreg_dask.models import MODELS
from coreg_dask.models.base import Model, Point
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, join
from coreg_dask.resampling.rules import FalseSelectionBound, FixedThreshold
from coreg_dask.resampling.scores import HeldOut
from coreg_dask.runs.result import Result
from coreg_dask.settings import Settings, marked
from coreg_dask.solvers.prediction import LinearScore
from coreg_dask.steps.ancestry import Ancestry
from coreg_dask.steps.correlations import Correlations
from coreg_dask.steps.ld_blocks import name_blocks
from coreg_dask.steps.nested import Nested
from coreg_dask.steps.path import StabilityPath
from coreg_dask.steps.permutations import PermutationTest
from coreg_dask.steps.population import Relatedness
from coreg_dask.steps.selection import Selection
from coreg_dask.steps.setup import Convergence, Setup
from coreg_dask.steps.stability import Stability
from coreg_dask.steps.tuning import Trial, Tuning
from coreg_dask.steps.verdict import Verdict
from coreg_dask.store.checked import member, read_array, read_frame
from coreg_dask.store.files import accessing, names_in
from coreg_dask.store.run import RunStore


class _Unfinished(Exception):
    """A stage lacks some of its items."""


def settings(store: RunStore) -> Settings:
    stored = dict(store.manifest["settings"])
    if stored["gamma"] in _default_gammas(stored):
        stored["gamma"] = None
    return replace(Settings(**stored), genotype_pcs=stored["genotype_pcs"] or None, null_draws=0)


def outputs(store: RunStore) -> dict[str, list[str]]:
    """That release kept no digests, so none of its files can be told from one that the user has edited."""
    return {name: [] for name in store.manifest["outputs"]}


def load(store: RunStore) -> Result | None:
    """If an extension of the run was stopped, return the steps and resamples that are whole."""
    stages = (re.fullmatch(r"correlations-model-(\d+)", name) for name in names_in(f"{store.address}/batches"))
    wanted, counts = settings(store), {int(stage[1]) for stage in stages if stage}
    if len(wanted.views) == 1:
        done = len(_Batches(store).prefix("refits", wanted.resamples + 1).get("converged", ())) - 1
        counts = {done - done % 2 * (wanted.scheme == "pairs")} if store.manifest["outputs"] else set()
    for resamples in sorted(
        {wanted.resamples, *(each for each in counts if 0 < each < wanted.resamples)}, reverse=True
    ):
        try:
            return _load(store, replace(wanted, resamples=resamples))
        except _Unfinished:
            continue
    return None


class _Batches:
    """A batch is one vector of floats. Its attribute `layout`, written last, names and shapes the arrays in it."""

    def __init__(self, store: RunStore) -> None:
        self.store = store

    def __call__(self, stage: str, items: int = 1) -> Arrays:
        parts = self._parts(stage, items)
        if not parts or parts[-1][0].stop < items:
            raise _Unfinished
        return join(arrays for _, arrays in parts)

    def prefix(self, stage: str, items: int) -> Arrays:
        return join(arrays for _, arrays in self._parts(stage, items))

    def _parts(self, stage: str, items: int) -> list[tuple[range, Arrays]]:
        folder = f"{self.store.address}/batches/{stage}"
        longest: dict[int, tuple[range, Any]] = {}
        bounds = (re.fullmatch(r"(\d+)-(\d+)", name) for name in names_in(folder))
        for start, stop in sorted((int(each[1]), int(each[2])) for each in bounds if each and int(each[2]) <= items):
            if "zarr.json" in names_in(f"{folder}/{start}-{stop}"):
                array = member(self.store.root, f"batches/{stage}/{start}-{stop}")
                longest |= {start: (range(start, stop), array)} if "layout" in array.attrs else {}
        parts, start = [], 0
        while start in longest:
            covered, array = longest[start]
            with accessing("read", folder):
                values, layout = array[...] if array.size else np.empty(0), array.attrs["layout"]
            pieces = np.split(values, np.cumsum([int(np.prod(shape)) for _, _, shape in layout])[:-1])
            named = zip(layout, pieces, strict=True)
            parts.append((covered, {name: piece.astype(dtype).reshape(shape) for (name, dtype, shape), piece in named}))
            start = covered.stop
        return parts


def _load(store: RunStore, settings: Settings) -> Result:
    batches, metas, gammas = _Batches(store), store.metas(), store.manifest["settings"]["gamma"]
    model = MODELS[settings.model]()
    model = replace(model, **{name: getattr(settings, name) for name in marked("of_model") if hasattr(model, name)})
    cohort = _cohort(store.table("samples"), settings)
    ancestry, design, count = None, cohort.design, settings.genotype_pcs or 0
    if count:
        arrays, view = batches("ancestry"), next(view for view, meta in metas.items() if meta.kind == "genotypes")
        components = np.zeros((len(cohort.everyone), count))
        components[cohort.keep] = arrays["components"]
        ancestry = Ancestry(view, components, LinearScore.from_arrays(_with_mean_fill(arrays), "score"))
        design = replace(design, covariates=np.hstack([design.covariates, arrays["components"]]))
    relatedness = Relatedness("off", 0, count, 0, int(design.families.max()) + 1 if settings.groups else None)
    description = model.describe(gammas, len(settings.views), bool(settings.outcome))
    setup = Setup(settings, description, replace(cohort, design=design), relatedness, metas)
    tuning = _tuning(batches, setup, design, gammas)
    stability = _refits(batches, "refits", setup, model, tuning.point)
    lasso = _lasso(batches, setup, design, model, tuning)
    rule = FalseSelectionBound(settings.max_false) if settings.max_false else FixedThreshold(settings.threshold or 0.9)
    correlations = {
        name: _correlations(batches, name, fits) for name, fits in {"model": stability, "lasso": lasso}.items()
    }
    path, nested, test = (
        _optional(store, step, batches, setup, design, tuning) if asked else None
        for step, asked in ((_path, settings.path), (_nested, settings.nested), (_permutations, settings.permutations))
    )
    done = {"path": bool(path), "nested": bool(nested), "permutations": len(test.null) if test else 0}
    return Result(
        setup=replace(setup, settings=replace(settings, **done)),  # type: ignore[arg-type]
        study=store.manifest["study"] | {"phenotypes": None, "kinship": None, "edited": False},
        versions=store.manifest["versions"],
        left_out=store.table("left_out"),
        ancestry=ancestry,
        association=None,
        links=None,
        tuning=tuning,
        stability=stability,
        lasso=lasso,
        stable=Selection.of(stability, rule, _regions(store, batches, setup)),
        feature_correlations=correlations["model"],
        lasso_correlations=correlations["lasso"],
        path=path,
        nested=nested,
        permutation_test=test,
        verdict=_verdict(tuning, nested, test),
    )


def _with_mean_fill(arrays: Arrays) -> Arrays:
    """That release gave a gap its feature's mean, whatever the covariates."""
    scores = (name.removesuffix(".adjustment") for name in arrays if name.endswith(".adjustment"))
    shapes = {each: (len(arrays[f"{each}.features"]), arrays[f"{each}.adjustment"].shape[1]) for each in scores}
    return arrays | {f"{each}.fill": np.zeros(shape) for each, shape in shapes.items()}


def _refits(batches: _Batches, stage: str, setup: Setup, model: Model, point: Point) -> Stability:
    arrays = _with_mean_fill(batches(stage, 1 + setup.settings.resamples))
    for m in range(len(setup.metas)):  # That release described no features but those of the fit, so none are compared.
        arrays |= {f"profile.{m}.{name}": arrays[f"score.{m}.{name}"][:0] for name in ("features", "mean", "fill")}
        arrays |= {f"profile.{m}.slopes": np.empty((1, 0)), f"profile.{m}.adjustment": arrays["null"][None] * 0}
    shift = np.tile(arrays["base"] - arrays["null"], (len(setup.metas), 1))
    return Stability.of(setup, model, point, arrays | {"shift": shift})


def _optional(store: RunStore, step: Any, *arguments: Any) -> Any:
    """An unfinished step is left out of a run that had written its files before."""
    try:
        return step(*arguments)
    except _Unfinished:
        if not store.manifest["outputs"]:
            raise
        return None


def _default_gammas(stored: dict[str, Any]) -> list[list[float]]:
    if stored["model"] in ("scca", "rcca"):
        return [[1.0]]
    return [[0.0]] if stored["model"] == "lasso" or len(stored["views"]) == 1 else [[0.0, 0.25, 0.5, 0.75, 0.9]]


def _cohort(samples: pd.DataFrame, settings: Settings) -> Cohort:
    gaps, name = samples[settings.columns].isna(), settings.outcome
    if name:
        unknown = {"?", "missing", "not available", "unknown"} - {str(settings.positive).strip().casefold()}
        gaps[name] |= np.array(
            [isinstance(cell, str) and cell.casefold() in unknown for cell in samples[name].tolist()]
        )
    lacking = gaps.any(axis=1).to_numpy()
    reasons = [f"lacks {', '.join(gaps.columns[row])}" for row in gaps.to_numpy()[lacking]]
    table, outcome, values = samples[~lacking], None, None
    if name and settings.positive is None:
        outcome, values = Outcome(name), table[name].to_numpy(float)
    elif name and settings.positive is not None:
        levels = sorted(_levels(table[name]), key=float) if table[name].dtype.kind == "f" else _levels(table[name])
        outcome = Outcome(name, settings.positive, [level for level in levels if level != settings.positive])
        values = 1.0 * (_keys(table[name]) == _key(settings.positive))
    coding = [
        Covariate(each, _levels(table[each]) if each in settings.categorical else None) for each in settings.covariates
    ]
    columns = [
        table[[each.name]].to_numpy(float)
        if each.levels is None
        else _keys(table[each.name])[:, None] == np.array([*map(_key, each.levels)], object)
        for each in coding
    ]
    families = pd.factorize(_keys(table[settings.groups]))[0] if settings.groups else np.arange(len(table))
    covariates = np.hstack([np.empty((len(table), 0)), *columns])
    design = Design(
        values,
        covariates,
        families,
        binary=settings.positive is not None,
        seed=settings.seed,
        sites=np.zeros(len(table), int),
    )
    measured = [name] * (bool(name) and not design.binary) + [each.name for each in coding if each.levels is None]
    codes = {str(each): code for each in measured if (code := _missing_code(table[each].to_numpy(float)))}
    dropped = pd.DataFrame({"subject": samples.index[lacking], "reason": reasons}, dtype=str)
    everyone, keep = samples.index.to_numpy(object), np.flatnonzero(~lacking)
    warnings = [
        f"{name} holds {code:g}, which was taken as a measurement. If it means missing, these results are wrong."
        for name, code in codes.items()
    ]
    return Cohort(everyone, keep, dropped, outcome, coding, settings.groups, design, warnings)


def _labels(column: pd.Series) -> list[str]:
    values = column.tolist()
    return (
        [repr(value + 0.0).removesuffix(".0") for value in values]
        if column.dtype.kind == "f"
        else list(map(str, values))
    )


def _key(label: str) -> str:
    if number := re.fullmatch(r"0*(\d+)(\.0*)?", label):
        return number[1]
    return label if len(label) == 2 and label[0].casefold() == label[1].casefold() else label.casefold()


def _keys(column: pd.Series) -> np.ndarray:
    return np.array([*map(_key, _labels(column))], object)


def _levels(column: pd.Series) -> list[str]:
    commonest = {_key(label): label for label, _ in reversed(Counter(sorted(_labels(column))).most_common())}
    return [commonest[key] for key in sorted(commonest)]


def _missing_code(values: np.ndarray) -> float | None:
    distinct = np.unique(values).tolist()
    for code, rest in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
        apart = len(rest) > 1 and (min(abs(each - code) for each in rest) > np.ptp(rest) or code < 0 <= min(rest))
        if apart and re.fullmatch(r"-?9+\.0", repr(code)):
            return code
    return None


def _lambda_max(settings: Settings, gamma: float, spread: float) -> float:
    """As a multiple of the highest correlation of a feature with the outcome."""
    if settings.model == "coreg" and gamma < 1:
        return 1.0 - gamma
    alpha = (1.0 - gamma) * spread if settings.loss == "logistic" else 1.0 - gamma
    return float(np.hypot(alpha, gamma * (len(settings.views) - 1)))


def _rounds(batches: _Batches, setup: Setup, gammas: list[float]) -> list[list[Point]]:
    def rounded(gamma: float, lam: Any) -> Point:
        return Point(gamma, tuple(float(f"{value:.6g}") for value in lam))

    settings = setup.settings
    if settings.lam is not None:
        return [[Point(gamma, tuple(lam)) for gamma in gammas for lam in settings.lam]]
    survey = batches("grid")
    if "lams" in survey:
        return [[rounded(1.0, lam) for lam in survey["lams"]]]
    tops = {
        gamma: (survey["correlation"][0] or 1.0) * _lambda_max(settings, gamma, survey["spread"][0]) for gamma in gammas
    }
    shares = 0.9 * (0.12 / 0.9) ** (np.arange(16) / 9)
    return [
        [rounded(gamma, [top * share] * len(settings.views)) for gamma, top in tops.items() for share in part]
        for part in np.split(shares, [10, 12, 14])
    ]


def _scored(setup: Setup, design: Design, fold: np.ndarray, rows: np.ndarray) -> tuple[HeldOut, dict[str, float]]:
    rows = rows[np.argsort(np.argsort(fold, kind="stable"))]
    held_out = HeldOut(fold, rows[:, 0], rows[:, 1], None, rows[:, 2:].reshape(len(rows), len(setup.metas), -1))
    return held_out, held_out.scores(design, predicts=setup.model.predicts, logistic=setup.model.logistic)


def _tuning(batches: _Batches, setup: Setup, design: Design, gammas: list[float]) -> Tuning:
    fold, rounds, trials = batches("folds")["home"], _rounds(batches, setup, gammas), []
    for number, points in enumerate(rounds, 1):
        arrays = batches(f"tuning-{number}", (fold.max() + 1) * len(points))
        owner = np.concatenate([np.arange(len(points)).repeat(size) for size in np.bincount(fold)])
        for at, point in enumerate(points):
            selected, failed = arrays["selected"][at :: len(points)], ~arrays["converged"][at :: len(points)]
            scored = _scored(setup, design, fold, arrays["held_out"][owner == at])
            trials.append(Trial(point, *scored, selected.mean(axis=0), int(failed.sum())))
        rss, error, correlation = (
            np.array([each.scores[name] for each in trials]) for name in ("rss", "rss_se", "correlation")
        )
        lowest = chosen = int(correlation.argmax() if np.isnan(rss[0]) else rss.argmin())
        if not np.isnan(rss[0]):
            near = rss <= rss[lowest] + error[lowest] + 1e-12
            chosen = int(np.lexsort((rss, -np.nan_to_num(correlation), ~near))[0])
        edge = {point.gamma: point for point in points}.values()
        if not (on_edge := len(rounds) > 1 and any(trials[at].point in edge for at in (lowest, chosen))):
            break
    given = setup.settings.lam or []
    on_edge = on_edge or (len(given) > 1 and list(trials[chosen].point.lam) == min(given))
    return Tuning.of(setup, trials, chosen, lowest, on_edge, np.full(len(setup.metas), 1 / len(setup.metas)))


def _lasso(batches: _Batches, setup: Setup, design: Design, model: Model, tuning: Tuning) -> Stability | None:
    settings, point = setup.settings, tuning.point
    if settings.model in ("scca", "rcca") or design.outcome is None or not point.gamma:
        return None
    tried = [(rss, each) for rss, each in zip(tuning.point_scores["rss"], tuning.points, strict=True) if not each.gamma]
    top, own = (_lambda_max(settings, gamma, design.rows().outcome(design.outcome)[1]) for gamma in (0.0, point.gamma))
    point = min(tried)[1] if tried else Point(0.0, tuple(lam * top / own for lam in point.lam))
    return _refits(batches, "lasso", setup, MODELS["lasso"](), point)


def _correlations(batches: _Batches, name: str, fits: Stability | None) -> Correlations | None:
    if fits is None or len(fits.views) < 2:
        return None
    features = []
    for view in fits.views:
        shares, weight = fits.shares(view), sum(abs(part).sum(axis=0) for part in fits.coefficients(view))
        features.append(np.lexsort((-np.round(weight, 4), -shares))[: min(200, np.count_nonzero(shares))])
    return Correlations.of(fits, features, batches(f"correlations-{name}-{fits.resamples}"))


def _regions(store: RunStore, batches: _Batches, setup: Setup) -> list[RegionSet]:
    genotypes = {view: meta.features for view, meta in setup.metas.items() if meta.kind == "genotypes"}
    found = [name_blocks(view, features, batches(f"loci-{view}")["starts"]) for view, features in genotypes.items()]
    for slot, number in store.manifest["regions"].items():
        group, (view, kind) = member(store.root, f"regions/{slot}/{number}"), slot.split("/")
        (regions, features), width = read_array(group, "members"), setup.metas[view].width
        found.append(
            RegionSet.of(view, kind, read_frame(group, "table"), regions, features, width, group.attrs["origin"])
        )
    return found


def _path(batches: _Batches, setup: Setup, design: Design, tuning: Tuning) -> StabilityPath:
    lams = (tuple(float(f"{lam * factor:.4g}") for lam in tuning.point.lam) for factor in np.geomspace(2, 0.5, 9))
    points = [Point(tuning.point.gamma, lam) for lam in dict.fromkeys(lams)]
    return StabilityPath.of(setup, points, batches("path", setup.settings.resamples * len(points)))


def _nested(batches: _Batches, setup: Setup, design: Design, tuning: Tuning) -> Nested:
    arrays = batches("nested", tuning.held_out.folds)
    arrays["view_weights"] = np.tile(tuning.view_weights, (tuning.held_out.folds, 1))
    return Nested.of(setup, arrays, *_scored(setup, design, tuning.held_out.fold, arrays["held_out"]))


def _permutations(batches: _Batches, setup: Setup, design: Design, tuning: Tuning) -> PermutationTest:
    arrays = batches("permutations", 1 + setup.settings.permutations)
    statistic = "rss" if tuning.predicts and tuning.gamma.min() < 1 else "correlation"
    return PermutationTest.of(
        setup, statistic, arrays["statistic"], Convergence(None, int(arrays["unconverged"].sum()))
    )


def _verdict(tuning: Tuning, nested: Nested | None, test: PermutationTest | None) -> Verdict:
    def holds(name: str, point: int) -> bool | None:
        if test and test.statistic == name and len(test.null) >= 19:
            return test.p_value <= 0.05
        scores = nested.scores if nested else tuning.scores_at(point)
        if np.isnan(score := scores[name]):
            return None
        gain, unexplained = (1 - score, score) if name == "rss" else (score, 1 - score**2)
        steady = gain > stdtrit(tuning.held_out.folds - 1, 0.99) * scores[f"{name}_se"]
        return bool(steady and unexplained < np.exp(-10.83 / len(tuning.held_out.fold)))

    return Verdict(holds("rss", tuning.best), holds("correlation", tuning.chosen))
