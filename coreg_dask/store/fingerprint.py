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

    def add_view(self, name: str, meta: ViewMeta, dtype: np.dtype, subjects: pd.Index) -> None:
        """Begin a view that these subjects have. Its blocks follow, with a column for each of them."""
        self._digest.update(json.dumps([name, meta.kind, dtype.name, meta.features.index.tolist()]).encode())
        if len(subjects) < len(self._subjects):
            self._digest.update(json.dumps(subjects.tolist()).encode())

    def add_block(self, block: np.ndarray) -> None:
        content = np.ascontiguousarray(block).reshape(-1).view(np.uint8)
        self._digest.update(google_crc32c.value(content).to_bytes(4, "little"))

    def hexdigest(self) -> str:
        return self._digest.hexdigest()
