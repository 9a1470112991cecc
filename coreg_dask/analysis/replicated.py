"""The findings of a replication."""

from dataclasses import dataclass

import pandas as pd

from coreg_dask.analysis.findings import Findings
from coreg_dask.steps.replication import NewSubjects


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Replicated:
    """What the replication's page is written from. Users get it as a `Replication`."""

    first: Findings
    """The run, or that of its first outcome."""
    scores: pd.DataFrame
    loci: pd.DataFrame
    confusion: pd.DataFrame | None
    subjects: dict[str, NewSubjects]
    """For each outcome."""
    repeated: int
    """The study's subjects who were left out, since they were in the run."""

    @property
    def count(self) -> int:
        return max(each.design.subjects for each in self.subjects.values())
