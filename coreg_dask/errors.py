"""The exceptions whose message is meant for the user; the command line prints them without a traceback."""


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
