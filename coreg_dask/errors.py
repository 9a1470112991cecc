"""The errors and warnings whose message is meant for the user.

A message names an option or a call as Python does, in backticks: `max_false`, `scheme="pairs"`, `ingest`. The command
line prints it without a traceback, and respells those names as its own flags and commands.
"""


class CoregError(Exception):
    """Something the user can act on. The message names the cause and the remedy."""


class InputError(CoregError, ValueError):
    """A file, array or setting cannot be used as given."""


class StoreError(CoregError):
    """A stored study or run is absent, incomplete, damaged or in the way."""


class RunError(CoregError):
    """The cluster could not do the work, or the run was cancelled."""


class Cancelled(RunError):
    """Someone asked the run to stop."""


class Interrupted(RunError):
    """The cluster went away. Nothing is wrong with the run, which can be resumed."""


class AnalysisWarning(UserWarning):
    """A result stands, but something weakens it, such as fits that did not converge."""


class EmptyFitWarning(UserWarning):
    """The penalty left a view with no features, or with no theta."""


class FileWarning(UserWarning):
    """Something in a run's folder was not as expected. The message says what was done about it."""
