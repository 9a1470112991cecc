"""What every reader offers and yields."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from coreg_dask.errors import CoregError, InputError


class Subjects(NamedTuple):
    """Who is in an input, in its own order. The later fields serve messages."""

    origin: str
    ids: Sequence[str]
    families: Sequence[str] | None = None
    places: Sequence[str] | None = None
    label: str = ""
    """How a control names the input."""
    headings: Sequence[str] = ()
    """A table's heading of its IDs, and then all its headings."""
    columns: Callable[[], Mapping[str, Sequence[str]]] = dict
    """A table's text, for finding the column that the user meant."""

    def keys(self, by_family: bool) -> list[str]:
        """The IDs, or FID_IID as PLINK joins them."""
        if by_family and self.families:
            return [f"{family}_{subject}" for family, subject in zip(self.families, self.ids, strict=True)]
        return list(self.ids)


class Block(NamedTuple):
    """Values of shape (features, subjects).

    A format stored by variant gives all subjects in each block. One stored by subject gives the same `features`
    object in many blocks, in any order, each with the position of its first subject.
    """

    features: pd.DataFrame
    values: np.ndarray
    first_subject: int = 0


class Budget(NamedTuple):
    """The bytes of values that may be in memory at once, and the threads that may read them."""

    memory: int
    threads: int

    def rows(self, length: int) -> int:
        """How many rows of this length make a block, with room for their temporary copies."""
        return max(1, min(self.memory // 64, 2**21) // length)


def _listed_names(features: pd.DataFrame, kept: np.ndarray) -> list[str]:
    return features["feature"][kept].tolist()


@dataclass
class Stream:
    """A view about to be read. `width` is None where only reading tells, and `geometry` is final once it is read."""

    blocks: Iterator[Block]
    width: int | None
    itemsize: int
    names: Callable[[pd.DataFrame, np.ndarray], list[str]] = _listed_names
    geometry: dict[str, Any] = field(default_factory=dict)
    kind: str = "genotypes"
    notes: list[str] = field(default_factory=list)
    dropped: dict[str, int] = field(default_factory=dict)
    """How many of the file's features are not read, for each reason."""


class ViewReader(Protocol):
    subjects: Subjects

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        """Prepare to read the subjects at these positions, in this order."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever a format's library raises: they share no class of errors."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        yield
    except CoregError, MemoryError:
        raise
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"{path} is truncated, damaged or not in the format that its name says: {cause}.") from error


def optional_library(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"Reading {path} needs {name}. Install coreg-dask[genotypes].") from error
