"""One name for each chromosome, however files spell it."""

import numpy as np
import pandas as pd

from coreg_dask.readers.variants import variant_table

# PLINK gives the pseudoautosomal regions chromosomes of their own, but their positions are those on X.
_ALIASES = {"M": "MT", "PAR1": "X", "PAR2": "X", "XY": "X"}
_HUMAN = {"23": "X", "24": "Y", "25": "X", "26": "MT"}


def spelled(chromosomes: pd.Series) -> pd.Series:
    """As genotype files' chromosomes are stored. NCBI names the human ones NC_000001.11 and so on."""
    numbers = chromosomes.astype(str).str.replace(r"^NC_0000([012]\d)\.\d+$", r"\1", regex=True)
    return variant_table(pd.DataFrame({"chromosome": numbers, "position": 0}))["chromosome"]


def common_names(*sides: pd.Series) -> list[np.ndarray]:
    """23 is X, except in a species with more autosomes: where a side has both of them, or a chromosome 27."""
    sides = tuple(spelled(side).str.upper() for side in sides)
    other_species = any({"23", "X"} <= (seen := set(side.unique())) or "27" in seen for side in sides)
    return [side.replace(_ALIASES if other_species else _ALIASES | _HUMAN).to_numpy(str) for side in sides]
