"""From a pattern to the files or names that fit it."""

import fnmatch
import glob
import re
from collections.abc import Sequence
from pathlib import Path

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def natural_order(path: Path) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]


def expression(pattern: str, placeholder: str = "{id}", allowed: str = "[^/]+?") -> re.Pattern[str]:
    """`*`, `**/` and `?` are wildcards, and `[` is not. The placeholder is the group `value`, and matches `allowed`."""
    parts = [
        "".join(_WILDCARDS.get(token, re.escape(token)) for token in re.split(r"(\*\*/?|\*|\?)", part))
        for part in pattern.split(placeholder)
    ]
    return re.compile("(?P=value)".join(parts).replace("(?P=value)", f"(?P<value>{allowed})", 1))


def expand(pattern: str, placeholder: str, allowed: str = "[^/]+?") -> dict[Path, str | None]:
    """Map each file that matches a pattern to what the placeholder stands for."""
    pattern = Path(pattern).expanduser().as_posix()
    fits = expression(pattern, placeholder, allowed).fullmatch
    wild = pattern.replace(placeholder, "*").replace("[", "[[]")
    found = sorted(map(Path, glob.glob(wild, recursive=True)), key=natural_order)  # noqa: PTH207
    return {path: match.groupdict().get("value") for path in found if (match := fits(path.as_posix()))}


def matching(names: Sequence[str], pattern: str) -> list[int]:
    """Where a name is, or else the names that fit it in any letter case, with `*` and `?` as wildcards."""
    if pattern in names:
        return [at for at, name in enumerate(names) if name == pattern]
    fits = re.compile(fnmatch.translate(pattern.strip().replace("[", "[[]")), re.IGNORECASE).match
    return [at for at, name in enumerate(names) if fits(name)]


def companion(path: Path, *suffixes: str) -> Path:
    """The first of these files beside another that exists, with its suffix in either letter case."""
    candidates = [path.with_suffix(spelled) for suffix in suffixes for spelled in (suffix, suffix.upper())]
    return next(filter(Path.exists, candidates), candidates[0])
