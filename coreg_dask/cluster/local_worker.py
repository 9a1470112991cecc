"""Loaded by each worker process of an embedded cluster. They share the user's terminal, but answer to the client."""

import logging
import signal


def dask_setup(worker: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
