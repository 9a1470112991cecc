"""How every kernel is compiled.

numba notices a change only in a kernel's own file, so kernels call no kernel of another file.
"""

import numba

# Not the whole of fastmath: kernels test for NaN.
kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})
