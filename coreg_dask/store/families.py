"""Family IDs, which genotype files and the phenotype table may both give."""

from collections.abc import Iterable

import pandas as pd

from coreg_dask.readers.cells import MISSING


def family_ids(samples: pd.DataFrame, of_views: Iterable[pd.Series]) -> pd.Series | None:
    """Each subject's FID, from the input that shows most relatives, and else from any input that has one.

    Many files fill the column with the IID, or with 0, so the inputs need not agree.
    """
    columns = [samples[name] for name in samples if str(name).lstrip("#").upper() == "FID"]
    given = [_known(each).reindex(samples.index) for each in (*columns, *of_views)]
    found = pd.Series(float("nan"), samples.index, dtype=object, name="FID")
    for each in sorted(given, key=lambda each: -each.dropna().duplicated().sum()):
        found = found.where(found.notna(), each)
    return found if found.notna().any() else None


def _known(families: pd.Series) -> pd.Series:
    text = families.dropna().map(lambda each: each if isinstance(each, str) else str(each).removesuffix(".0"))
    return text[[each != "0" and each.lower() not in MISSING for each in text]].astype(object)
