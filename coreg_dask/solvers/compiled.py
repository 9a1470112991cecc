"""How every kernel is compiled.

numba notices a change only in a kernel's own file, so kernels call no kernel of another file.
"""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

# Not the whole of fastmath: kernels test for NaN.
_compile = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function when it is first called, and keep the machine code for later processes."""
    try:
        return _compile(function)
    except RuntimeError:  # numba can write neither beside the package nor in the home folder, as in Apptainer.
        numba.config.CACHE_DIR = _private_folder()  # type: ignore[attr-defined]
        return _compile(function)


@cache
def _private_folder() -> str:
    """The cache holds code, so a temporary folder serves only if no one else can have written to it."""
    folder = Path(tempfile.gettempdir(), f"coreg-dask-kernels-{os.getuid()}")
    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid == os.getuid() and stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o077:
            return str(folder)
    return tempfile.mkdtemp(prefix=f"{folder.name}-")
