"""Everything that a run found."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from html import escape
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from coreg_dask.analysis import summary
from coreg_dask.analysis.settings import Settings, find_view
from coreg_dask.analysis.stability import Stability
from coreg_dask.analysis.steps import Steps
from coreg_dask.errors import InputError, StoreError
from coreg_dask.resampling.bounds import Bound
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.features import Correlations
from coreg_dask.resampling.jobs import Arrays, Job, batches, join
from coreg_dask.store.run import RunStore, read_batch

CORRELATED = 200
"""Correlations across views are kept for so many of each view's most frequent features."""


class Result:
    """Get one from `run`, or from `open_run(...).result()`.

    Attributes
    ----------
    settings, cohort, metas : the choices, who was used and how they were coded, and each view's features and grid
    study, versions : its `address`, `fingerprint` and `notes`; and the software that made the fits
    left_out : the `subject` and `reason` of those who were left out of the study; see also `cohort.dropped`
    tuning, stability : as from `cross_validate` and `stability`
    lasso : the lasso's `Stability` on the same resamples, or None where there is nothing to compare
    nested, permutation_test, path : None unless they were asked for
    region_sets : each view's LD blocks and given regions
    """

    def __init__(self, steps: Steps, store: RunStore) -> None:
        self.settings = settings = steps.settings
        self.cohort, self.metas, self.left_out = steps.cohort, steps.metas, store.table("left_out")
        self.study, self.versions = store.manifest["study"], store.manifest["versions"]
        self.ancestry, self.ancestry_view = steps.ancestry, steps.ancestry_view
        self.tuning, self.stability = steps.tuning, steps.stability
        self.stability.thresholds(settings.threshold, settings.max_false)  # Refuse a bound before any further work.
        self.lasso = steps.lasso
        genotypes = [view for view, meta in self.metas.items() if meta.kind == "genotypes"]
        self.region_sets = [*map(steps.ld_blocks, genotypes), *store.regions(self.metas)]
        self._correlated = {}
        for name, fits in {"model": self.stability, "lasso": self.lasso}.items():
            if fits and len(self.metas) > 1:
                top = [fits.ranked(view, 1 / settings.resamples)[:CORRELATED] for view in self.metas]
                stage = f"correlations-{name}-{settings.resamples}"
                self._correlated[name] = steps.execute(stage, Correlations(top), steps.design)
        self.path = steps.path() if settings.path else None
        self.nested = steps.nested if settings.nested else None
        self.permutation_test = steps.permutation_test if settings.permutations else None

    @classmethod
    def read(cls, store: RunStore, settings: Settings | None = None) -> Self:
        """Take the same steps as the run did, with each job's results read from its store."""

        def replay(stage: str, job: Job, design: Design) -> Arrays:
            stored = store.finished(stage)
            if absent := [items for items in batches(job, stored) if items not in stored]:
                raise StoreError(
                    f"{store.address} lacks batches/{stage}/{absent[0].start}-{absent[0].stop}, so the run is not "
                    "finished. The command that started it resumes it."
                )
            return join(read_batch(stored[items]) for items in batches(job, stored))

        settings = settings or Settings.from_dict(store.manifest["settings"])
        return cls(Steps(settings, settings.cohort(store.table("samples")), store.metas(), lambda views: replay), store)

    def at(self, threshold: float | None = None, max_false: float | None = None) -> Self:
        """The same fits, read at another threshold or bound."""
        other = copy(self)
        other.settings = replace(self.settings, threshold=threshold, max_false=max_false)
        for name in ("thresholds", "summary", "_regions"):
            vars(other).pop(name, None)
        return other

    @cached_property
    def thresholds(self) -> dict[str, float]:
        return self.stability.thresholds(self.settings.threshold, self.settings.max_false)

    @property
    def bounds(self) -> dict[str, Bound] | None:
        return None if self.settings.max_false is None else self.stability.bounds(self.settings.max_false)

    @property
    def selected(self) -> dict[str, list[str]]:
        """Per view, the stable features, most frequent first."""
        return self.stability.selected(self.settings.threshold, self.settings.max_false)

    def shares(self, view: str) -> np.ndarray:
        """Each feature's frequency, in the view's order."""
        return self.stability.frequency[find_view(self.metas, view)].to_numpy()

    def ranked(self, view: str, least: float = 0.0) -> np.ndarray:
        """As `Stability.ranked`, but sorted only once: the tables and every figure ask for it."""
        return self._order[find_view(self.metas, view)][: np.count_nonzero(self.shares(view) >= least - 1e-12)]

    @cached_property
    def _order(self) -> dict[str, np.ndarray]:
        return {view: self.stability.ranked(view) for view in self.metas}

    def is_stable(self, view: str) -> np.ndarray:
        """For each feature in the view's order, whether it reaches the threshold."""
        return self.shares(view) >= self.thresholds[find_view(self.metas, view)] - 1e-12

    @property
    def coefficient_names(self) -> list[str]:
        """Those of alpha and theta that mean something here. CoReg's one vector is given as alpha."""
        recipe, gamma = self.settings.recipe, self.stability.point.gamma
        if recipe.canonical or gamma == 1:
            return ["theta"]
        return ["alpha", "theta"] if gamma and recipe.model == "mtcoreg" else ["alpha"]

    def selection(self, view: str) -> pd.DataFrame:
        """`selection_<view>.tsv`: every feature, most frequent first."""
        view, fits = find_view(self.metas, view), self.stability
        frequency = fits.frequency[view]
        selected = pd.Series(self.is_stable(view), frequency.index, name="selected")
        parts = (
            frequency,
            selected,
            fits.full_fit(view),
            self.metas[view].features,
            fits.frequency_se[view],
            fits.parts(view),
        )
        table = pd.concat(parts, axis=1)
        table = table.loc[:, ~table.columns.duplicated()]
        return table.iloc[self.ranked(view)].rename_axis("feature").reset_index()

    def regions(self, view: str) -> pd.DataFrame | None:
        """`regions_<view>.tsv`, whose `kind` tells LD blocks from given regions. None if the view has neither."""
        return self._regions.get(find_view(self.metas, view))

    @cached_property
    def _regions(self) -> dict[str, pd.DataFrame]:
        tables: dict[str, list[pd.DataFrame]] = {}
        for regions in self.region_sets:
            table = self.stability.regions(regions, self.settings.threshold, self.settings.max_false)
            # Of regions that every resample hits, the one with the largest coefficients comes first.
            weights = regions.members @ sum(abs(part).sum(axis=0) for part in self.stability.coefficients(regions.view))
            weight = table["region"].map(dict(zip(regions.table["region"], weights, strict=True)))
            table = table.astype({end: "Int64" for end in ("start", "end") if end in table})
            tables.setdefault(regions.view, []).append(table.assign(weight=weight))
        order = {"by": ["selected", "frequency", "weight"], "ascending": False, "ignore_index": True}
        return {view: pd.concat(parts).sort_values(**order).drop(columns="weight") for view, parts in tables.items()}

    def correlations(self, first: str, second: str, *, lasso: bool = False, stable: bool = True) -> pd.DataFrame:
        """The correlations, covariates removed, of one view's stable features (rows) with another's.

        Features come most frequent first. With `stable=False`, all that were kept are given, stable or not.
        """
        views, fits = list(self.metas), self.lasso if lasso else self.stability
        m, q = (views.index(find_view(views, view)) for view in (first, second))
        if m == q or fits is None:
            raise InputError("Correlations are kept between two views, and for the lasso where gamma is above 0.")
        arrays = self._correlated["lasso" if lasso else "model"]
        values = arrays[f"{m}.{q}"] if m < q else arrays[f"{q}.{m}"].T
        rows, columns = (
            self._names(fits, views[at], stable)[:count] for at, count in zip((m, q), values.shape, strict=True)
        )
        return pd.DataFrame(values[: len(rows), : len(columns)], rows, columns)

    def correlation_table(self) -> pd.DataFrame:
        """`correlations.tsv`: `correlations` for each pair of views, the model's and then the lasso's."""
        rows = []
        for name in self._correlated:
            label = "lasso" if name == "lasso" else self.settings.recipe.model
            for first, second in combinations(self.metas, 2):
                table = self.correlations(first, second, lasso=name == "lasso")
                cells = np.ndenumerate(table.to_numpy())
                rows += [(label, first, table.index[i], second, table.columns[j], value) for (i, j), value in cells]
        return pd.DataFrame(rows, columns=["model", "view_1", "feature_1", "view_2", "feature_2", "correlation"])

    def _names(self, fits: Stability, view: str, stable: bool) -> pd.Index:
        ranked = self.ranked if fits is self.stability else fits.ranked
        return self.metas[view].features.index[ranked(view, self.thresholds[view] if stable else 0)].rename(view)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """`summary.json`. Its `conclusions` are the answer in plain words."""
        return summary.summarise(self)

    def __str__(self) -> str:
        return "\n".join([self.summary["headline"], "", *self.summary["conclusions"]])

    def __repr__(self) -> str:
        return f"<Result: {', '.join(f'{len(names)} stable in {view}' for view, names in self.selected.items())}>"

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{escape(line)}</li>" for line in self.summary["conclusions"])
        return f"<p><b>{escape(self.summary['headline'])}</b></p><ul>{items}</ul>"
