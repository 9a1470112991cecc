"""Commands that make and describe studies."""

import click

COMMANDS: list[click.Command] = []
