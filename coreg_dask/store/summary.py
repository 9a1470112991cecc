"""What the `info` command and a notebook say about a study."""

import textwrap
from html import escape
from typing import Protocol

import pandas as pd

from coreg_dask.store.meta import ViewMeta

_NOUNS = {"image": "voxels", "surface": "surface points", "genotypes": "variants", "table": "columns"}


class Described(Protocol):
    """The parts of a study that are described."""

    samples: pd.DataFrame
    meta: dict[str, ViewMeta]
    present: pd.DataFrame
    left_out: pd.DataFrame
    notes: list[str]
    address: str | None


def headline(study: Described) -> str:
    return f"Study of {len(study.samples):,} subjects, {f'at {study.address}' if study.address else 'in memory'}"


def sections(study: Described) -> dict[str, list[str]]:
    """The lines under each heading; a heading with nothing to say is left out."""
    complete = study.samples.notna().sum()
    columns = [
        f"{column} ({'number' if dtype.kind == 'f' else 'text'}"
        + (f", {len(study.samples) - complete[column]:,} missing)" if complete[column] < len(study.samples) else ")")
        for column, dtype in study.samples.dtypes.items()
    ]
    left_out = study.left_out.groupby("reason", sort=False)["subject"]
    found = {
        "Views": [f"{name}: {_view(meta, study.present[name].sum())}" for name, meta in study.meta.items()],
        "Phenotypes": [_some(columns, 60)] if columns else [],
        "Left out": [f"{len(subjects):,} {reason}: {_some(list(subjects), 5)}" for reason, subjects in left_out],
        "Notes": study.notes,
    }
    return {heading: lines for heading, lines in found.items() if lines}


def _some(items: list[str], limit: int) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def _view(meta: ViewMeta, subjects: int) -> str:
    parts = [f"{meta.width:,} {_NOUNS[meta.kind]}"]
    if meta.kind == "image" and meta.geometry:
        space = ", MNI space" if meta.geometry.get("mni") else ""
        parts[0] += f" on a {' x '.join(map(str, meta.geometry['shape']))} grid{space}"
    parts.append(f"{subjects:,} subjects have it")
    parts += [f"{count:,} dropped ({reason})" for reason, count in meta.dropped.items()]
    if meta.geometry.get("handedness_known") is False:
        files = "Analyze files" if meta.geometry["format"] == "analyze" else "the files"
        parts.append(f"LEFT AND RIGHT ARE UNKNOWN, as {files} do not record them")
    return "; ".join(parts)


def as_text(study: Described) -> str:
    wrap = textwrap.TextWrapper(110, "  ", "    ", break_long_words=False, break_on_hyphens=False).fill
    parts = ["\n".join([heading, *map(wrap, lines)]) for heading, lines in sections(study).items()]
    return "\n\n".join([headline(study), *parts])


def as_html(study: Described) -> str:
    parts = [
        f"<dt>{heading}</dt>" + "".join(f"<dd>{escape(line)}</dd>" for line in lines)
        for heading, lines in sections(study).items()
    ]
    return f"<div><strong>{escape(headline(study))}</strong><dl>{''.join(parts)}</dl></div>"
