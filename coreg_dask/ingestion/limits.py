"""The sizes that ingest takes on, checked before any values are read wherever a header gives them."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_bytes

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Budget, Stream

MAX_SUBJECTS = 100_000
MAX_FEATURES = 10_000_000
_MIN_MEMORY = 10**6
_DEFAULT_THREADS = min(CPU_COUNT, 8)


def budget(memory: int | str, threads: int | None) -> Budget:
    try:
        size = parse_bytes(memory)
    except ValueError as error:
        raise InputError(f"{memory!r} is not an amount of memory. Write it as 512MB or 2GB.") from error
    if size < _MIN_MEMORY:
        raise InputError(f"A memory budget of {memory!r} is {size:,} bytes. Give at least 1MB, with its unit.")
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    return Budget(size, threads or _DEFAULT_THREADS)


def check_subjects(count: int) -> None:
    if count > MAX_SUBJECTS:
        raise InputError(
            f"The study would have {count:,} subjects, over the limit of {MAX_SUBJECTS:,}. List fewer, or keep only "
            "those who have every view with `complete=True`."
        )


def check_width(name: str, width: int) -> None:
    if width > MAX_FEATURES:
        raise InputError(
            f"View {name!r} has over {MAX_FEATURES:,} features, which is the limit. Prune or mask it beforehand."
        )


def check_room(streams: Mapping[str, Stream], subjects: Mapping[str, int], scratch: Path) -> None:
    """The scratch files hold every view as it was read. The study comes on top, and its size depends on filters."""
    for name, stream in streams.items():
        check_width(name, stream.width or 0)
    needed = sum(subjects[name] * (stream.width or 0) * stream.itemsize for name, stream in streams.items())
    free = shutil.disk_usage(scratch).free
    if needed > free:
        raise InputError(
            f"Reading the views needs {format_bytes(needed)} of scratch space, and {scratch} has "
            f"{format_bytes(free)} free. Give `scratch` another folder, or `mask` to read fewer voxels."
        )
