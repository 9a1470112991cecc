"""A peer that hangs up must not break the other TLS connections of a process."""

import asyncio

import pytest
from distributed import Security
from distributed.comm import CommClosedError, connect, listen

import coreg_dask.cluster  # noqa: F401


def test_a_broken_pipe_spares_the_other_connections():
    security, accepted = Security.temporary(), asyncio.Queue()

    async def talk():
        async with listen("tls://127.0.0.1", accepted.put, **security.get_listen_args("scheduler")) as listener:
            pairs = []
            for _ in range(2):
                client = await connect(listener.contact_address, **security.get_connection_args("client"))
                pairs.append((client, await accepted.get()))
            (leaving, left), (staying, serving) = pairs
            await leaving.write("goodbye")
            leaving.abort()
            await left.read()
            with pytest.raises(CommClosedError):
                await left.write("too late")
                await left.read()
            waiting = asyncio.create_task(serving.read())
            await asyncio.sleep(0)
            await staying.write("hello")
            heard = await waiting
            staying.abort(), serving.abort()
            return heard

    assert asyncio.run(talk()) == "hello"
