"""Who has which view, and so who is in a study."""

from collections.abc import Mapping

import pandas as pd

from coreg_dask.errors import InputError


def who_stays(listed: pd.DataFrame, present: pd.DataFrame, *, complete: bool) -> tuple[pd.Index, dict[str, str]]:
    """Return those who have a view, or with `complete` every view, and the reason for each of the others.

    Both tables flag subjects by view: `listed` those who are in its files, and `present` those who have most of it.
    """
    stays = present.all(axis=1) if complete else present.any(axis=1)
    views, reasons = present.columns, {}
    rows = zip(present.index[~stays], listed[~stays].to_numpy(), present[~stays].to_numpy(), strict=True)
    for subject, in_files, has in rows:
        causes = {"not in view": views[~in_files], "missing most of view": views[in_files & ~has]}
        reasons[subject] = ", and ".join(f"{why} {' or '.join(names)}" for why, names in causes.items() if len(names))
    if not stays.any():
        raise InputError(f"No subject is left: each is {' or '.join(dict.fromkeys(reasons.values()))}.")
    if len(empty := views[~present[stays].any()]):
        raise InputError(f"No subject has view {empty[0]!r}: each lacks most of its values.")
    return present.index[stays], reasons


def left_out_table(reasons: Mapping[str, str]) -> pd.DataFrame:
    return pd.DataFrame({"subject": list(reasons), "reason": list(reasons.values())}, dtype=str)
