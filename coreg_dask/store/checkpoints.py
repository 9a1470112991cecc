"""Finished batches, kept so that a run that is stopped or extended need not repeat them.

They are filed under a digest of the job and all its inputs, so none can be taken for other work. No result is read
from them, and one that is lost or damaged is simply made again.
"""

import hashlib
import io
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Mapping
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

    def read(self, items: int) -> dict[range, dict[str, np.ndarray]]:
        """The batches that hold the most of a job's `items` between them, and none twice."""
        found = {}
        for name in names_in(self.folder):
            if (bounds := re.fullmatch(r"(\d+)-(\d+)\.npz", name)) and int(bounds[2]) <= items:
                content = io.BytesIO(read_file(f"{self.folder}/{name}"))
                with suppress(BadZipFile, EOFError, ValueError), np.load(content) as arrays:  # Zip checks each CRC.
                    found[range(*map(int, bounds.groups()))] = dict(arrays)
        return {batch: found[batch] for batch in _fullest_cover(found)}

    def write(self, items: range, arrays: Mapping[str, Any]) -> None:
        np.savez(content := io.BytesIO(), **arrays)
        write_file(f"{self.folder}/{items.start}-{items.stop}.npz", content.getvalue())


def _fullest_cover(batches: Iterable[range]) -> list[range]:
    """Batches overlap once a job has been shortened, since clusters of other sizes cut it elsewhere."""
    ordered = sorted(batches, key=lambda batch: (batch.stop, batch.start))
    stops = [batch.stop for batch in ordered]
    most = [0]  # The items that the first so many batches can cover.
    for batch in ordered:
        most.append(max(most[-1], most[bisect(stops, batch.start)] + len(batch)))
    chosen, count = [], len(ordered)
    while count:
        if most[count] == most[count - 1]:
            count -= 1
        else:
            chosen.append(ordered[count - 1])
            count = bisect(stops, chosen[-1].start)
    return chosen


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
