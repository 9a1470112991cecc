"""Where features lie, and which of them a reader is shown."""

from typing import Any

import numpy as np

from coreg_dask.analysis.findings import Findings
from coreg_dask.errors import InputError
from coreg_dask.resampling.rules import FixedThreshold
from coreg_dask.steps.selection import Selection
from coreg_dask.steps.stability import Stability


def selection_of(source: Stability | Findings, threshold: float | None) -> Selection:
    """What a figure of frequencies shows: a run's own thresholds and regions, or a bare record at a threshold."""
    if isinstance(source, Findings):
        return source.stable if threshold is None else source.at(threshold).stable
    if not isinstance(source, Stability):
        raise InputError(f"This figure takes a Stability or a run's Result, and got {type(source).__name__}.")
    (rule := FixedThreshold() if threshold is None else FixedThreshold(threshold)).check(source.setup.settings.scheme)
    return Selection.of(source, rule)


def record_of[T](source: Any, kind: type[T], name: str, option: str) -> T:
    """A step's record, given as it is or within a run's result. `option` says how to add that step to a run."""
    record = getattr(source, name) if isinstance(source, Findings) else source
    if record is None and source is not None:
        raise InputError(f"This run has no {name.replace('_', ' ')}. {option}")
    if not isinstance(record, kind):
        raise InputError(f"This figure takes a {kind.__name__} or a run's Result, and got {type(source).__name__}.")
    return record


def leading(selection: Selection, view: str, fewest: int, most: int) -> np.ndarray:
    """The positions of the stable features, and of the next most frequent if they are few. All were selected once."""
    ever = selection.stability.ever_selected(view)
    return ever[: np.clip(len(selection.positions(view)), fewest, most)]


def region_names(selection: Selection, view: str, positions: np.ndarray) -> dict[str, list[list[str]]]:
    """For each kind of region that the view has, the names of the regions that hold each of these features."""
    found = {}
    for regions in selection.region_sets:
        if regions.view == view:
            names, members = regions.table["region"].to_numpy(), regions.members[:, positions].T.tocsr()
            rows = np.split(members.indices, members.indptr[1:])[:-1]
            found[regions.kind] = [[str(name) for name in names[np.sort(row)]] for row in rows]
    return found


def given_region_names(selection: Selection, view: str, positions: np.ndarray) -> list[str]:
    """Each feature's atlas regions, genes and listed regions as one text, which is empty if it has none."""
    kinds = [names for kind, names in region_names(selection, view, positions).items() if kind != "ld_block"]
    return [", ".join(name for names in kinds for name in names[number]) for number in range(len(positions))]
