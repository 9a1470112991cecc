"""A digest that tells whether two studies hold the same views of the same subjects."""

import hashlib
import json
from collections.abc import Iterable

import google_crc32c
import numpy as np
import pandas as pd

from coreg_dask.store.meta import ViewMeta


class Fingerprint:
    """SHA-256 of the names and of each block's CRC-32C: it detects accidents at memory speed, not forgeries."""

    def __init__(self, subjects: Iterable[str]) -> None:
        self._subjects = list(subjects)
        self._digest = hashlib.sha256(json.dumps(self._subjects).encode())

    def add_view(
        self, name: str, meta: ViewMeta, dtype: np.dtype, subjects: pd.Index, checksums: Iterable[int]
    ) -> None:
        """Add a view that these subjects have, by the checksums of its blocks, which hold those subjects alone."""
        self._digest.update(json.dumps([name, meta.kind, dtype.name, meta.features.index.tolist()]).encode())
        if len(subjects) < len(self._subjects):
            self._digest.update(json.dumps(subjects.tolist()).encode())
        self._digest.update(np.fromiter(checksums, "<u4").tobytes())

    def hexdigest(self) -> str:
        return self._digest.hexdigest()


def checksum(block: np.ndarray) -> int:
    return google_crc32c.value(np.ascontiguousarray(block).reshape(-1).view(np.uint8))


def of_part(whole: str, flags: Iterable[np.ndarray | None]) -> str:
    """The fingerprint of a selection, which takes no reading of values."""
    digest = hashlib.sha256(whole.encode())
    for each in flags:
        digest.update(b"all" if each is None else np.packbits(each).tobytes())
    return digest.hexdigest()
