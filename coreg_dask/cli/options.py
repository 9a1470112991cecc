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


def _pairs(option: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = []
    for value in values:
        name, _, source = value.partition("=")
        if not name or not source:
            raise click.BadParameter(f"name the view, as in {option.opts[0]} NAME={source or name}", param=option)
        pairs.append((name, source))
    return pairs


def one_per_view(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    named = dict(_pairs(option, values))
    if len(named) < len(values):
        raise click.BadParameter("two views have the same name", param=option)
    return named


def many_per_view(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for name, source in _pairs(option, values):
        named.setdefault(name, []).append(source)
    return named
