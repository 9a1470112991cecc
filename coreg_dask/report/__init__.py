"""The report of a run, and its figures. Only this package imports the plotting stack."""
