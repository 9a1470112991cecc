"""Resampling for imaging genetics: sparse multi-view models, tuned and refitted on Dask."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `--help` is instant and workers import only what they run.
_HOMES = {
    "CoregError": "errors",
    "InputError": "errors",
    "RunError": "errors",
    "StoreError": "errors",
    "Study": "store.study",
    "open_study": "store.study",
    "EmptyFitWarning": "models.base",
    "MTCoReg": "models.regression",
    "CoReg": "models.regression",
    "SparseCCA": "models.canonical",
    "RidgeCCA": "models.canonical",
    "cross_validate": "analysis.calls",
    "nested_cross_validate": "analysis.calls",
    "permutation_test": "analysis.calls",
    "stability": "analysis.calls",
    "stability_path": "analysis.calls",
    "ld_blocks": "analysis.calls",
    "read_regions": "analysis.regions",
    "run": "runs.calls",
    "submit": "runs.calls",
    "open_run": "runs.handle",
    "predict": "runs.prediction",
    "write_report": "runs.reporting",
    "plot_tuning": "report.figures.scores",
    "plot_permutations": "report.figures.scores",
    "plot_brain": "report.figures.brain",
    "plot_genome": "report.figures.tracks",
    "plot_surface": "report.figures.tracks",
    "plot_features": "report.figures.features",
    "plot_path": "report.figures.features",
    "plot_correlations": "report.figures.correlations",
    "simulate": "simulation",
    "ingest": "ingestion",
    "replace_phenotypes": "ingestion",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coreg_dask' has no attribute {name!r}")
    return getattr(import_module(f"coreg_dask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
