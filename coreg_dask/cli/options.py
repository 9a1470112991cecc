"""Reading lists, grids and NAME=FILE pairs from the command line."""

from collections.abc import Callable
from typing import Any

import click


def names(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def grid(ctx: click.Context, option: click.Parameter, value: str | None) -> list[Any] | None:
    """Commas separate the points, and colons the views."""
    if value is None:
        return None
    try:
        points = [[float(part) for part in point.split(":")] for point in value.split(",")]
    except ValueError:
        raise click.BadParameter(f"{value!r} is not a list of numbers such as 0.1,0.2", param=option) from None
    return [point[0] if len(point) == 1 else point for point in points]


def together(*options: Callable[..., Any]) -> Callable[..., Any]:
    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate
