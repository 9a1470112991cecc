"""The study and run formats: Zarr stores that are checksummed, written once and committed last."""
