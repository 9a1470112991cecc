"""What the image formats share: a file is one or more maps on a grid."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


class MapFile(ABC):
    """`count` maps of `size` points each. A point is a position in a flat map, in the order that `maps` yields."""

    kind = "surface"
    path: Path
    count: int
    size: int

    @abstractmethod
    def maps(self, like: Any) -> Iterator[np.ndarray]:
        """Yield each map flat, in the order of the points of a file that this one `matches`."""

    @abstractmethod
    def matches(self, other: Any) -> bool:
        """Say whether another file has the same grid."""

    @abstractmethod
    def geometry(self) -> dict[str, Any]:
        """What it takes to write a map on this grid again."""

    @abstractmethod
    def describe(self) -> str:
        """The grid, for a message."""

    def ordered(self, inside: np.ndarray) -> np.ndarray:
        """The points where a flat mask is true, in the order that they take as features."""
        return np.flatnonzero(inside)

    def features(self, points: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"point": points})

    def names(self, features: pd.DataFrame) -> list[str]:
        return [f"vertex_{point}" for point in features["point"].tolist()]
