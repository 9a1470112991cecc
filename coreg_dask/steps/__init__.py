"""The steps of an analysis. Each module has a step's job, the function that reduces its results, and its record.

A record is a dataclass of named arrays and plain values. It holds every decision that the step made, so reading one
runs no rule again. `store.records` writes and reads any of them.
"""
