"""Finished batches, kept so that a run that is stopped or extended need not repeat them.

They are filed under a digest of the job and all its inputs, so none can be taken for other work. No result is read
from them, and one that is lost or damaged is simply made again.
"""

import hashlib
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np

from coreg_dask.store.files import names_in, read_file, write_file


class Checkpoints:
    """The batches of one job."""

    def __init__(self, store: str, name: str, *inputs: Any) -> None:
        self.folder = f"{store}/checkpoints/{name}-{digest(inputs)[:20]}"

    def read(self) -> dict[range, dict[str, np.ndarray]]:
        found = {}
        for name in names_in(self.folder):
            if bounds := re.fullmatch(r"(\d+)-(\d+)\.npz", name):
                content = io.BytesIO(read_file(f"{self.folder}/{name}"))
                with suppress(BadZipFile, EOFError, ValueError), np.load(content) as arrays:  # Zip checks each CRC.
                    found[range(*map(int, bounds.groups()))] = dict(arrays)
        return found

    def write(self, items: range, arrays: Mapping[str, Any]) -> None:
        np.savez(content := io.BytesIO(), **arrays)
        write_file(f"{self.folder}/{items.start}-{items.stop}.npz", content.getvalue())


def digest(value: Any) -> str:
    """Return a SHA-256 of arrays, plain values, and lists and dataclasses of them."""
    found = hashlib.sha256()
    for part in _parts(value):
        found.update(len(part).to_bytes(8) + part)
    return found.hexdigest()


def _parts(value: Any) -> Iterator[bytes]:
    if is_dataclass(value):
        ignored = {each.name for each in fields(value) if not each.compare}
        yield from _parts([type(value).__qualname__, *(item for item in vars(value).items() if item[0] not in ignored)])
    elif isinstance(value, np.ndarray) and value.dtype.kind != "O":
        yield from (f"{value.dtype} {value.shape}".encode(), value.tobytes())
    elif isinstance(value, list | tuple | np.ndarray):
        yield f"{len(value)} items".encode()
        for each in value:
            yield from _parts(each)
    else:
        yield repr(value).encode()
