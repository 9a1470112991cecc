"""From a lab's files to a stored study."""

from coreg_dask.ingestion.phenotypes import replace_phenotypes
from coreg_dask.ingestion.pipeline import ingest

__all__ = ["ingest", "replace_phenotypes"]
