"""Which loci of one view go with which of another: the correlations of their leads."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtr

from coreg_dask.steps.correlations import FeatureProducts
from coreg_dask.steps.loci import Association
from coreg_dask.steps.setup import Context

_KEPT = 40  # of each view's highest loci


@dataclass(frozen=True, eq=False)
class Links:
    pairs: pd.DataFrame
    """Each pair of leads: their `correlation`, the `partial` one given the outcome, and its `p`."""

    def table(self, association: Association) -> pd.DataFrame:
        """`links.tsv`: the pairs of found loci, the closest first."""
        found = {view: association.found(view) for view in association.views}
        kept = [self.pairs[f"locus_{side}"] <= self.pairs[f"view_{side}"].map(found) for side in "12"]
        return self.pairs[kept[0] & kept[1]].sort_values(
            "correlation", key=abs, ascending=False, kind="stable", ignore_index=True
        )


def link_loci(context: Context, association: Association) -> Links | None:
    """On the subjects who have every view, with the covariates removed."""
    if len(views := list(association.views)) < 2:
        return None
    leads = [each.lead[:_KEPT] for each in association.views.values()]
    arrays, parts = context.execute("links", FeatureProducts(leads)), []
    freedom = max(context.design.subjects - len(context.design.rows().basis) - 2, 1)
    for m, q in combinations(range(len(views)), 2):
        first, second = np.indices((len(leads[m]), len(leads[q]))).reshape(2, -1)
        r, one, two = arrays[f"{m}.{q}"].ravel(), arrays[f"{m}.outcome"][first], arrays[f"{q}.outcome"][second]
        partial = np.clip(
            (r - one * two) / np.sqrt(np.maximum((1 - one**2) * (1 - two**2), 1e-12)), -1 + 1e-12, 1 - 1e-12
        )
        columns: dict[str, object] = {}
        for side, at, loci in (("1", m, first), ("2", q, second)):
            names = context.setup.metas[views[at]].features.index[leads[at][loci]]
            columns |= {f"view_{side}": views[at], f"locus_{side}": loci + 1, f"lead_{side}": names}
        p = 2 * stdtr(freedom, -np.abs(partial) * np.sqrt(freedom / (1 - partial**2)))
        parts.append(pd.DataFrame(columns | {"correlation": r, "partial": partial, "p": p}))
    return Links(pd.concat(parts, ignore_index=True))
