"""LAPACK's routines for lower triangles, in place on column-major float32 arrays.

scipy's Python wrappers hold the interpreter's lock, which would leave a worker's other threads idle.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address


def invert_root(covariance: np.ndarray) -> np.ndarray:
    """The inverse of the Cholesky factor."""
    size, failed = len(covariance), np.zeros(1, np.intc)
    _call("lapack", "spotrf", b"L", size, covariance, size, failed)
    if failed[0]:
        raise np.linalg.LinAlgError
    _call("lapack", "strtri", b"L", b"N", size, covariance, size, failed)
    return np.triu(covariance.T).T


def square(root: np.ndarray) -> np.ndarray:
    """The lower triangle of root' root, in a copy."""
    out = root.copy(order="F")
    _call("lapack", "slauum", b"L", len(out), out, len(out), 0)
    return out


def multiply(root: np.ndarray, columns: np.ndarray, transpose: bool) -> np.ndarray:
    flags, size = (b"L", b"L", b"T" if transpose else b"N", b"N"), len(root)
    _call("blas", "strmm", *flags, *columns.shape, np.ones(1, np.float32), root, size, columns, size)
    return columns


def _call(library: str, name: str, *arguments: bytes | int | np.ndarray) -> None:
    """Fortran takes every argument by its address."""
    arrays = [np.asarray(each, np.intc if isinstance(each, int) else None) for each in arguments]
    assert all(each.flags.f_contiguous and (each.ndim < 2 or each.dtype == np.float32) for each in arrays)
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address)(*(each.ctypes.data for each in arrays))
