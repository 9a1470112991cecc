"""Who has which view, and so who is in a study."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError


def who_stays(listed: pd.DataFrame, present: pd.DataFrame, *, complete: bool) -> tuple[np.ndarray, dict[str, str]]:
    """Flag those who have a view, or with `complete` every view, and give the reason for each of the others.

    Both tables flag subjects by view: `listed` those who are in its files, and `present` those who have most of it.
    """
    views, has = present.columns, present.to_numpy()
    stays = has.all(axis=1) if complete else has.any(axis=1)

    @cache
    def reason(states: bytes) -> str:
        causes = (views[np.frombuffer(states, np.uint8) == state] for state in (0, 1))
        worded = zip(("not in view", "missing most of view"), causes, strict=True)
        return ", and ".join(f"{why} {' or '.join(names)}" for why, names in worded if len(names))

    states = (listed.to_numpy(np.uint8) + has)[~stays]
    reasons = dict(zip(present.index[~stays].tolist(), (reason(row.tobytes()) for row in states), strict=True))
    if not stays.any():
        raise InputError(f"No subject is left: each is {' or '.join(dict.fromkeys(reasons.values()))}.")
    if len(empty := views[~has[stays].any(axis=0)]):
        raise InputError(f"No subject has view {empty[0]!r}: each lacks most of its values, or some of its files.")
    return stays, reasons


def left_out_table(reasons: Mapping[str, str]) -> pd.DataFrame:
    return pd.DataFrame({"subject": list(reasons), "reason": list(reasons.values())}, dtype=str)
