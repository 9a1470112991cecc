"""Where features lie, and which of them a reader is shown."""

import numpy as np

from coreg_dask.analysis.result import Result


def leading(result: Result, view: str, fewest: int, most: int) -> np.ndarray:
    """The positions of the stable features, and of the next most frequent if they are few. All were selected once."""
    ever = result.ranked(view, 1 / result.settings.resamples)
    return ever[: np.clip(result.summary["views"][view]["stable"], fewest, most)]


def homes(result: Result, view: str, positions: np.ndarray) -> dict[str, list[list[str]]]:
    """For each kind of region that the view has, the names of the regions that hold each of these features."""
    found = {}
    for regions in result.region_sets:
        if regions.view == view:
            names, members = regions.table["region"].to_numpy(), regions.members[:, positions].T.tocsr()
            rows = np.split(members.indices, members.indptr[1:])[:-1]
            found[regions.kind] = [[str(name) for name in names[np.sort(row)]] for row in rows]
    return found


def given_homes(result: Result, view: str, positions: np.ndarray) -> list[str]:
    """Each feature's atlas regions, genes and listed regions as one text, which is empty if it has none."""
    kinds = [names for kind, names in homes(result, view, positions).items() if kind != "ld_block"]
    return [", ".join(name for names in kinds for name in names[number]) for number in range(len(positions))]
