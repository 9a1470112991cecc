"""Keeps one broken TLS connection from breaking others.

Python leaves a broken pipe in OpenSSL's error queue, and then reports it for healthy connections of the same thread
(CPython issue 148594). All of a Dask process's connections share a thread, and its peers often hang up first.
"""

import ssl
from contextlib import suppress

from tornado.iostream import IOStream, SSLIOStream


def forget_errors_of_closed_streams() -> None:
    """Tornado closes a stream as soon as it fails, which is the moment to empty the queue."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def close_fd(self: SSLIOStream) -> None:
        with suppress(ssl.SSLError):
            context.set_ciphers("none")  # Python empties the queue when this fails, and has no call to do so.
        IOStream.close_fd(self)

    SSLIOStream.close_fd = close_fd  # type: ignore[assignment, method-assign]
