"""Between the command line and Python: options on the way in, and their names in messages on the way out."""

import ast
import csv
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, get_args

import click

from coreg_dask.settings import OPTIONS

_TEXT = r"""(?:'[^'\\\n]*'|"[^"\\\n]*")"""
_LIST = rf"\[{_TEXT}(?:, {_TEXT})*\]"


def names(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    """A name with a comma in it goes in double quotes, as in a CSV file."""
    return [name.strip() for row in csv.reader(values, skipinitialspace=True) for name in row if name.strip()]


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


class _Once(click.Option):
    """An option that takes one value. Click would keep the last of several, and say nothing."""

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        parser.add_option(obj=self, opts=self.opts, dest=self.name, action="append")

    def handle_parse_result(self, ctx: click.Context, opts: Mapping[str, Any], args: list[str]) -> Any:
        if not (values := opts.get(name := str(self.name))) or not isinstance(values, list):
            return super().handle_parse_result(ctx, opts, args)
        if len(set(values)) > 1:
            raise click.UsageError(f"{self.opts[0]} takes one value, and got {values[0]!r} and {values[-1]!r}.", ctx)
        return super().handle_parse_result(ctx, {**opts, name: values[0]}, args)


def option(*names: str, **attributes: Any) -> Callable[..., Any]:
    """`click.option`, but one that takes a single value refuses two."""
    single = not attributes.get("multiple") and not attributes.get("is_flag")
    return click.option(*names, cls=_Once if single else click.Option, **attributes)


def setting(name: str, **overrides: Any) -> Callable[..., Any]:
    """The option for one of the declared settings."""
    declared = OPTIONS[name]
    about, default = declared.metadata, declared.default
    attributes: dict[str, Any] = {"metavar": about.get("metavar"), "default": default, "show_default": bool(default)}
    if declared.type is bool:
        attributes["is_flag"] = True
    elif default == ():
        attributes |= {"metavar": "A,B", "multiple": True, "callback": names}
    elif name in ("gamma", "lam"):
        attributes["callback"] = grid
    elif name in ("missing", "real"):
        attributes |= {"multiple": True, "default": (), "callback": _values_per_column}
    elif "choices" in about:
        attributes["type"] = click.Choice(about["choices"], case_sensitive=False)
    elif default is None:
        attributes["type"] = get_args(declared.type)[0]
    return option(
        _flag(name), help=re.sub(r"`(\w+)`", lambda named: _flag(named[1]), about["help"]), **attributes | overrides
    )


def _values_per_column(
    ctx: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, list[str]] | None:
    found: dict[str, list[str]] = {}
    for value in values:
        column, _, listed = value.rpartition("=")
        if not column or not listed:
            raise click.BadParameter(f"name the phenotype, as in {option.opts[0]} score={listed or 999}", param=option)
        found.setdefault(column, []).extend(listed.split(","))
    return found or None


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def in_shell_terms(text: object) -> str:
    """Respell the options and calls that a message names in backticks as flags and commands."""
    context = click.get_current_context()
    commands: Any = getattr(context.find_root().command, "commands", {})
    every = (each for command in (*commands.values(), context.command) for each in command.params)
    flags = {each.name: max(each.opts, key=len) for each in every if isinstance(each, click.Option)}

    def respell(named: re.Match[str]) -> str:
        name, value = named[1], named[2] and ast.literal_eval(named[2])
        if name not in flags:
            return f"coreg-dask {command}" if (command := name.replace("_", "-")) in commands else named[0]
        if value is None or value is True:
            return flags[name]
        if isinstance(value, dict):
            value = [f"{column}={','.join(values)}" for column, values in value.items()]
        return " ".join(
            shlex.join([flags[name], str(each)]) for each in (value if isinstance(value, list) else [value])
        )

    return re.sub(rf"`([a-z_]+)(?:=(True|\d+(?:\.\d+)?|{_TEXT}|{_LIST}|\{{{_TEXT}: {_LIST}\}}))?`", respell, str(text))


def say(text: object) -> None:
    """Print an answer, wrapped to the terminal."""
    width = min(shutil.get_terminal_size().columns, 120) if sys.stdout.isatty() else sys.maxsize
    for line in in_shell_terms(text).splitlines():
        click.echo(textwrap.fill(line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False))
