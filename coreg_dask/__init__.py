"""Resampling for imaging genetics: sparse multi-view models, tuned and refitted on Dask."""

import lazy_loader

__version__ = "0.2.0"

# The names are listed in `__init__.pyi`, which editors read. Each loads on first use, so that `--help` is instant and
# workers import only what they run.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
