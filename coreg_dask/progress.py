"""Progress bars and notices, for terminals and notebooks alike."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


def notice(text: str) -> None:
    """Say what is being waited for. It is said even where no progress is shown, so that no wait is silent."""
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(label: str, total: int, *, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar, on standard error or in the notebook, by so many steps."""
    console = Console(stderr=True)
    if not show or console.is_jupyter:
        yield _notebook_bar(label, total) if show else lambda steps: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)


def _notebook_bar(label: str, total: int) -> Callable[[int], None]:
    """Plain HTML, which needs no widgets and is still there in a saved notebook."""
    from IPython.display import DisplayHandle

    done, handle = 0, DisplayHandle()

    def content() -> dict[str, str]:
        text = f"{label.strip()}: {done:,} of {total:,}"
        return {"text/plain": text, "text/html": f'<progress value="{done}" max="{total}"></progress> {escape(text)}'}

    def advance(steps: int) -> None:
        nonlocal done
        before, done = done, done + steps
        if 100 * before // max(total, 1) != 100 * done // max(total, 1):
            handle.update(content(), raw=True)

    handle.display(content(), raw=True)
    return advance
