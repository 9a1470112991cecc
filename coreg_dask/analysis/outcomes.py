"""The findings of several outcomes side by side, with the error rate held over all of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from coreg_dask.analysis.findings import Findings
from coreg_dask.association.loci import q_values
from coreg_dask.steps.classes import Classification
from coreg_dask.store.meta import ViewMeta


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Outcomes[Each: Findings]:
    """What the overview is written from. Users get it as an `Overview`."""

    results: dict[str, Each]
    folders: dict[str, str]
    classes: Classification | None

    @property
    def first(self) -> Each:
        """All share their views and options."""
        return next(iter(self.results.values()))

    @property
    def metas(self) -> dict[str, ViewMeta]:
        return self.first.metas

    @cached_property
    def loci(self) -> dict[str, pd.DataFrame]:
        tested = {name: each.association for name, each in self.results.items() if each.association}
        tables = {}
        for view in self.metas if tested else ():
            table = pd.concat({name: each.loci[view] for name, each in tested.items()}, names=["outcome"])
            table = table.assign(height=-table["z_joint"].abs()).sort_values(
                ["expected_false", "height"], kind="stable"
            )
            # A cut at one `expected_false` lets so many false loci through for each outcome.
            q = q_values(len(tested) * table["expected_false"].to_numpy())
            table = table.assign(q_overall=q, found_overall=q <= self.first.settings.fdr + 1e-12).drop(columns="height")
            tables[view] = table.reset_index("outcome").reset_index(drop=True)
        return tables

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame([self._row(name, each) for name, each in self.results.items()])

    def _row(self, name: str, result: Findings) -> dict[str, Any]:
        design, scores = result.cohort.design, (result.nested or result.tuning).scores
        row = {"outcome": name, "folder": self.folders[name], "subjects": design.subjects}
        if design.binary:
            row["positive"] = np.count_nonzero(np.asarray(design.outcome))
        row |= {key: value for key, value in scores.items() if np.isfinite(value)}
        row |= {"outcome_predicted": result.verdict.outcome_predicted, "views_agree": result.verdict.views_agree}
        for view in result.metas:
            if result.association:
                own = self.loci[view][self.loci[view]["outcome"] == name]
                row |= {
                    f"loci_{view}": int(own["found"].sum()),
                    f"loci_overall_{view}": int(own["found_overall"].sum()),
                }
            row[f"stable_{view}"] = len(result.stable.positions(view))
        return row
