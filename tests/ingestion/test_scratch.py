import io

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from coreg_dask.ingestion.scratch import ScratchView
from coreg_dask.readers.block import Block


@given(st.data(), st.integers(1, 9), st.integers(1, 200))
def test_values_come_back_by_feature_however_they_came(data, subjects, slab_bytes):
    view, expected = ScratchView(io.BytesIO(), subjects, slab_bytes), []
    for width in data.draw(st.lists(st.integers(1, 12), min_size=1, max_size=3)):
        dtype = data.draw(st.sampled_from([np.int8, np.float32, np.float64]))
        values = np.random.default_rng(len(expected)).integers(100, size=(width, subjects)).astype(dtype)
        features = pd.DataFrame(index=range(width))
        if data.draw(st.booleans()):
            view.add(Block(features, values))
        else:
            for subject in data.draw(st.permutations(range(subjects))):
                view.add(Block(features, values[:, [subject]], subject))
        expected.append(values)
    for _ in range(2):
        np.testing.assert_array_equal(np.vstack(list(view.slabs())), np.vstack(expected))
