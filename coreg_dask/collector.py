"""The garbage collector, in the processes that are ours: the command, its workers and a run in the background."""

import atexit
import gc


def collect_less_often() -> None:
    """Our libraries make many lasting objects, and walking them again and again is a fifth of a small run."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
