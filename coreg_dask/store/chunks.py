"""The check that every chunk passes before its values are used."""

import google_crc32c
import numpy as np

from coreg_dask.errors import StoreError


def verify_chunk(stored: np.ndarray | None, name: str) -> np.ndarray:
    """Return a chunk's bytes without the four that Zarr's crc32c codec appends, once they are seen to agree."""
    if stored is None:
        raise StoreError(f"The chunk {name} is missing. Restore the store from a copy, or make it again.")
    payload, checksum = stored[:-4], stored[-4:].tobytes()
    if google_crc32c.value(payload).to_bytes(4, "little") != checksum:
        raise StoreError(f"The chunk {name} is corrupt. Restore the store from a copy, or make it again.")
    return payload
