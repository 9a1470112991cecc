"""From a pattern to files, in the order that people count them."""

import glob
import re
from pathlib import Path


def natural_order(path: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]


def expand(pattern: str, placeholder: str) -> list[Path]:
    """List what matches a pattern, in which `*`, `**`, `?` and the placeholder are wildcards, and `[` is not."""
    wild = pattern.replace(placeholder, "*").replace("[", "[[]")
    return sorted(map(Path, set(glob.glob(wild, recursive=True))), key=natural_order)  # noqa: PTH207
