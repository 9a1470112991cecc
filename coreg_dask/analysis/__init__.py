"""The steps of an analysis, the calls that take them one at a time, and their results."""
