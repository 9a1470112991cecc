"""Fills the templates. Every page is one file that runs no script and loads nothing."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from coreg_dask.report.gallery import PageFigure
from coreg_dask.report.tables import PageTable
from coreg_dask.report.words import Facts


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: Sequence[PageTable] = ()
    figures: Sequence[PageFigure] = ()


def fill(template: str, facts: Facts, cautions: list[str], **content: Any) -> bytes:
    findings = [sentence for sentence in facts["conclusions"] if sentence not in cautions]
    counters = {"next_figure": count(1).__next__, "next_table": count(1).__next__}
    page = _environment().get_template(template)
    return page.render(facts=facts, findings=findings, cautions=cautions, **counters, **content).encode()


def short_page(
    title: str,
    facts: Facts,
    tiles: list[tuple[str, str]],
    cautions: list[str],
    sections: list[Section],
    command: str | None = None,
) -> bytes:
    return fill(
        "sections.html", facts, cautions, title=title, model="", tiles=tiles, sections=sections, command=command
    )


@cache
def _environment() -> Environment:
    options = {"autoescape": True, "undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    environment = Environment(loader=PackageLoader("coreg_dask.report"), **options)  # type: ignore[arg-type]
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.filters["prose"] = _prose
    return environment


def _prose(text: str) -> Markup:
    """Set the options that a sentence names in backticks as code."""
    return Markup(re.sub(r"`([a-z_]+(=[^`]+)?)`", r"<code>\1</code>", str(escape(text))))
