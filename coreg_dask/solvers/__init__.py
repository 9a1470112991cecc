"""Blocks of columns and row weights in, sparse coefficients out. Nothing here knows of files, Dask or pandas."""
