"""Lets the threads of a worker that have no task of their own help with another's batch."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor


class Helpers:
    def __init__(self, idle: Callable[[], int] = lambda: 0) -> None:
        """`idle` tells how many threads have no task."""
        self._idle, self._lent, self._lock = idle, 0, threading.Lock()

    def share[Item, Result](self, work: Callable[[Iterator[Item]], Result], items: Sequence[Item]) -> list[Result]:
        """Call `work` here and in each helper that is free. They all draw from one iterator over the items."""
        with self._lock:
            self._lent += (count := max(0, min(self._idle() - self._lent, len(items) - 1)))
        pending = iter(list(items))
        if not count:
            return [work(pending)]

        def helped() -> Result:
            try:
                return work(pending)
            finally:
                with self._lock:
                    self._lent -= 1

        with ThreadPoolExecutor(count) as pool:
            helpers = [pool.submit(helped) for _ in range(count)]
            return [work(pending), *(each.result() for each in helpers)]

    def free(self) -> int:
        return max(0, self._idle() - self._lent)


NO_HELPERS = Helpers()
