"""A view as a lazy, labelled array."""

import uuid

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from coreg_dask.readers.missing import with_nan
from coreg_dask.store.source import ViewSource, features_per_block


class _Sliceable:
    """What `dask.array.from_array` needs of a source."""

    ndim = 2

    def __init__(self, source: ViewSource) -> None:
        self.source = source
        self.shape = (source.subjects, source.width)
        self.dtype = np.promote_types(source.dtype, np.float32)

    def __getitem__(self, key: tuple[slice | int, slice | int]) -> np.ndarray:
        subjects, features = key
        indices = np.arange(self.source.width)[features]
        values = with_nan(self.source.take(np.atleast_1d(indices))).T
        return values[subjects] if indices.ndim else values[subjects, 0]


def labelled_view(name: str, source: ViewSource, subjects: pd.Index, features: pd.DataFrame) -> xr.DataArray:
    sliceable = _Sliceable(source)
    values = da.from_array(
        sliceable,
        chunks=(-1, features_per_block(source.subjects, source.width)),
        name=f"{name}-{uuid.uuid4().hex}",
        fancy=False,
        meta=np.empty((0, 0), sliceable.dtype),
    )
    coordinates = {column: ("feature", features[column].to_numpy()) for column in features}
    coordinates |= {"sample": ("sample", subjects.to_numpy()), "feature": ("feature", features.index.to_numpy())}
    return xr.DataArray(values, dims=("sample", "feature"), coords=coordinates, name=name)
