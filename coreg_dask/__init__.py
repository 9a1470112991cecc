"""Resampling for imaging genetics: sparse multi-view models, tuned and refitted on Dask."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `--help` is instant and workers import only what they run.
_HOMES = {
    "CoregError": "errors",
    "InputError": "errors",
    "RunError": "errors",
    "StoreError": "errors",
    "Study": "store.study",
    "open_study": "store.study",
    "ingest": "ingestion",
    "replace_phenotypes": "ingestion",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("coreg-dask")
    if name not in _HOMES:
        raise AttributeError(f"module 'coreg_dask' has no attribute {name!r}")
    return getattr(import_module(f"coreg_dask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
