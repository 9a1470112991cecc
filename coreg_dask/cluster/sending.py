"""Gets what is too large to travel with every task to the workers that need it, once each.

A task asks for it by an event, and waits until the client has put it on its worker. Were it a dependency of the task,
Dask would crowd the tasks onto the worker that had it first, and they would all wait if that one froze.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Reschedule, Worker

from coreg_dask.cluster.monitor import POLL_SECONDS, Monitor
from coreg_dask.cluster.workers import is_paused

_ASK_AGAIN_SECONDS, _LOOK_SECONDS = 2, 0.005


@contextmanager
def offering(monitor: Monitor, topic: str, offers: dict[str, object]) -> Iterator[Callable[[], None]]:
    """Send these values to each task that asks under the topic. The function that is yielded raises if that failed."""
    client, offers, failures = monitor.client, dict(offers), []
    sent: dict[str, Future] = {}  # Workers keep a value for as long as its future is held here.

    async def send(name: str, key: str, address: str) -> Any:
        try:
            return await client.scatter({key: offers[name]}, workers=[address], timeout=_ASK_AGAIN_SECONDS)
        except OSError, KeyError:  # That worker is paused or gone. If it still needs the value, it will ask again.
            sent.pop(key, None)
        except Exception as error:
            failures.append(error)

    def answer(event: tuple[float, tuple[str, str, str]]) -> None:
        _, (name, key, address) = event
        if name in offers and key not in sent:
            sent[key] = monitor.start(send, name, key, address)

    def check() -> None:
        if failures:
            raise failures[0]

    if subscribed := bool(offers):
        client.subscribe_topic(topic, answer)
    try:
        yield check
    finally:
        offers.clear()  # The client never forgets a topic's handler, and so would hold all that it refers to.
        sent.clear()
        if subscribed and client.status == "running":
            client.unsubscribe_topic(topic)


def receive(worker: Worker, topic: str, name: str, check_cancelled: Callable[[], None]) -> Any:
    """Return a value that the client offers. This is called inside a task."""
    key = f"{topic}-{name}-{worker.id}"

    async def arrival() -> Any:  # A worker's data belong to its event loop, which may be spilling them.
        while key not in worker.data:
            worker.log_event(topic, (name, key, worker.contact_address))
            with suppress(TimeoutError):
                async with asyncio.timeout(_ASK_AGAIN_SECONDS):
                    while key not in worker.data:
                        await asyncio.sleep(_LOOK_SECONDS)
        return worker.data[key]

    loop: Any = worker.loop
    arriving = asyncio.run_coroutine_threadsafe(arrival(), loop.asyncio_loop)
    try:
        while not wait([arriving], POLL_SECONDS).done:
            check_cancelled()
            if is_paused(worker):  # Dask sends nothing to a paused worker.
                raise Reschedule
        return arriving.result()
    finally:
        arriving.cancel()
