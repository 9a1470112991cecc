"""What a task is told of the data: where they are, and never the matrices themselves."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from coreg_dask.errors import StoreError
from coreg_dask.store.addresses import filesystem
from coreg_dask.store.source import ViewSource

if TYPE_CHECKING:
    from coreg_dask.store.study import Study

_names: WeakKeyDictionary[Study, str] = WeakKeyDictionary()
in_memory: WeakValueDictionary[str, ViewSource] = WeakValueDictionary()
"""The in-memory views of this process, which workers that are its threads read where they lie."""


@dataclass(frozen=True, eq=False)
class TaskData:
    keys: list[str]
    """Each view's name in a worker's cache."""
    keep: np.ndarray
    stored: list[ViewSource] | None = None
    address: str | None = None
    fingerprint: str = ""

    @classmethod
    def of(cls, study: Study, views: Sequence[str], keep: np.ndarray) -> TaskData:
        name = study.fingerprint if study.address else _names.setdefault(study, uuid.uuid4().hex)
        keys = [f"{name}/{view}/{hashlib.sha256(keep.tobytes()).hexdigest()}" for view in views]
        sources = [study.source(view) for view in views]
        if study.address:
            return cls(keys, keep, sources, study.address, study.stored_fingerprint or "")
        in_memory.update(zip(keys, sources, strict=True))
        return cls(keys, keep)

    def sources(self) -> list[ViewSource | None]:
        return [*self.stored] if self.stored else [in_memory.get(key) for key in self.keys]

    def check(self) -> None:
        """See that the address leads, from here too, to the very study that the client opened."""
        if self.address is None:
            return
        fs, root = filesystem(self.address)
        try:
            manifest = fs.cat_file(f"{root}/zarr.json")
        except Exception as error:  # Each back end has its own classes for bad credentials and unreachable hosts.
            raise StoreError(
                f"Cannot read the study at {self.address} ({type(error).__name__}). Put it on a file system or in a "
                "bucket that all workers reach, and give them the credentials."
            ) from error
        if self.fingerprint.encode() not in manifest:
            raise StoreError(f"The study at {self.address} is no longer, or not everywhere, the one that was opened.")
