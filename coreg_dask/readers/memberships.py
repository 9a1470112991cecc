"""A table of features and the regions that they belong to."""

from pathlib import Path

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import MISSING, date_remark
from coreg_dask.readers.region_cells import headed, plain
from coreg_dask.readers.region_sets import RegionSet

_FEATURE = "feature", "snp", "rsid", "variant", "voxel"
_REGION = "region", "gene", "set", "group", "label", "roi", "pathway", "network"


def names_features(cells: pd.DataFrame) -> bool:
    return headed(cells, _FEATURE) is not None


def read_memberships(path: Path, cells: pd.DataFrame, view: str, names: pd.Index) -> RegionSet:
    """A feature may be on several lines, or on none. The columns may come in either order."""
    feature, region, cells = _columns(path, cells, names)
    places, regions = _places(cells[feature], names), cells[region].map(plain)
    known, named = places >= 0, ~regions.str.lower().isin(MISSING).to_numpy()
    if not (used := known & named).any():
        example = f"It has {cells[feature].iloc[0]!r}, and the" if len(cells) else "The"
        raise InputError(
            f"{path} gives no feature of view {view!r} a region. {example} view's features have names such as "
            f"{names[0]!r}."
        )
    if remark := date_remark(regions[used]):
        raise InputError(f"{path}: {remark}Different genes may have got the same date, so restore their names.")
    notes = [f"{path.name} gives a region to {len(set(places[used])):,} of the view's {len(names):,} features."]
    if len(unknown := cells[feature][named & ~known].unique()):
        notes.append(f"The view lacks {len(unknown):,} of the features in {path.name}, such as {unknown[0]!r}.")
    rows, distinct = pd.factorize(regions[used])
    table = pd.DataFrame({"region": distinct})
    return RegionSet.of(view, "table", table, rows, places[used], len(names), {"notes": notes})


def _columns(path: Path, cells: pd.DataFrame, names: pd.Index) -> tuple[int, int, pd.DataFrame]:
    """The features' column, the regions' column, and the rows below any header."""
    feature, region = headed(cells, _FEATURE), headed(cells, _REGION)
    if feature is not None and region is not None:
        return feature, region, cells.iloc[1:]
    if cells.shape[1] != 2:
        raise InputError(
            f"A table of regions has two columns, and {path} has {cells.shape[1]}: line {cells.index[0]} is "
            f"{', '.join(cells.iloc[0, :6])}. Keep a feature and its region on each line, or head their columns "
            "`feature` and `region`."
        )
    places = {column: _places(cells[column], names) for column in cells}
    feature, region = sorted(places, key=lambda column: -len(set(places[column]) - {-1}))
    return feature, region, cells.iloc[int(places[feature][0] < 0 and len(cells) > 1) :]


def _places(cells: pd.Series, names: pd.Index) -> np.ndarray:
    """Each cell's feature or -1, by its exact name, or else by the only name that is spelled nearly so."""
    places = names.get_indexer(cells)
    if (absent := places < 0).any():
        loose = pd.Series(np.arange(len(names)), [plain(name).casefold() for name in names])
        loose = loose[~loose.index.duplicated(keep=False)]
        places[absent] = loose.reindex([plain(cell).casefold() for cell in cells[absent]], fill_value=-1)
    return places
