"""Named sets of a view's features. They may overlap, as genes do."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class RegionSet:
    """Named sets of one view's features, from `ld_blocks` or `read_regions`."""

    view: str
    kind: str
    """ld_block, atlas, gene or table."""
    table: pd.DataFrame
    """`region`, and for SNPs `chromosome`, `start` and `end`."""
    members: csr_array
    """(regions, features), 1 for a member."""
    origin: dict[str, Any]
    """The `file` and options that it was read with, and `notes` on how that went."""

    @classmethod
    def of(
        cls,
        view: str,
        kind: str,
        table: pd.DataFrame,
        regions: np.ndarray,
        features: np.ndarray,
        width: int,
        origin: dict[str, Any] | None = None,
    ) -> RegionSet:
        """From pairs of a row of `table` and a feature. Regions with no member are left out."""
        used, rows = np.unique(regions, return_inverse=True)
        members = csr_array((np.ones(len(rows), bool), (rows, features)), shape=(len(used), width)).astype(np.int32)
        return cls(view, kind, table.iloc[used].reset_index(drop=True), members, origin or {})
