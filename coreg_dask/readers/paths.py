"""From a pattern to files, in the order that people count them."""

import glob
import re
from pathlib import Path

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def natural_order(path: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]


def expand(pattern: str, placeholder: str, allowed: str = "[^/]+?") -> dict[Path, str | None]:
    """Map each file that matches a pattern to what the placeholder stands for, which has to match `allowed`.

    `*`, `**/` and `?` are wildcards, and `[` is not.
    """
    pattern = Path(pattern).expanduser().as_posix()
    parts = [
        "".join(_WILDCARDS.get(token, re.escape(token)) for token in re.split(r"(\*\*/?|\*|\?)", part))
        for part in pattern.split(placeholder)
    ]
    expression = re.compile("(?P=value)".join(parts).replace("(?P=value)", f"(?P<value>{allowed})", 1))
    wild = pattern.replace(placeholder, "*").replace("[", "[[]")
    found = sorted(map(Path, glob.glob(wild, recursive=True)), key=natural_order)  # noqa: PTH207
    return {path: match.groupdict().get("value") for path in found if (match := expression.fullmatch(path.as_posix()))}
