"""The options of `ingest`, from a TOML file."""

import inspect
import tomllib
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from coreg_dask.errors import InputError
from coreg_dask.ingestion.controls import CONTROLS
from coreg_dask.ingestion.inputs import NO_MASK, PATH_COLUMN
from coreg_dask.readers.text_files import text_lines

_PATHS = "phenotypes", "images", "genotypes", "tables", "image_ids", "mask", "sample", "scratch"
_NOT_IN_FILE = "study", "config", "progress"
_TYPES: dict[str, Any] = {"maf": int | float, "max_missing": int | float, "threads": int, "memory": int | str}


def with_config(arguments: Mapping[str, Any], call: Callable[..., Any]) -> tuple[dict[str, Any], list[str]]:
    """Add the options in the file `config` to the arguments of a call. Return them, and the text of any such file."""
    if arguments["config"] is None:
        return dict(arguments), []
    path = Path(arguments["config"]).expanduser()
    text = "".join(text_lines(path))
    try:
        options = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}. Write a Windows path in single quotes.") from error
    defaults = {name: each.default for name, each in inspect.signature(call).parameters.items()}
    known = [name for name in defaults if name not in _NOT_IN_FILE]
    for name, value in options.items():
        if name not in known:
            near = " or ".join(get_close_matches(name, known)) or ", ".join(known)
            raise InputError(f"{path} sets {name!r}, which is no option. Did you mean {near}?")
        if arguments[name] not in (defaults[name], None, (), [], {}):
            raise InputError(f"`{name}` is given both in {path} and beside it. Give it once.")
        expected = bool if isinstance(defaults[name], bool) else _TYPES.get(name, object if name in CONTROLS else None)
        if not isinstance(value, expected or str | list | dict):
            raise InputError(f"In {path}, {name} cannot be {value!r}.")
    found = {name: _beside(path.parent, value) if name in _PATHS else value for name, value in options.items()}
    return {**arguments, **found}, [text]


def _beside(folder: Path, value: Any) -> Any:
    """Relative paths start from the file's folder."""
    if isinstance(value, dict):
        return {name: _beside(folder, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_beside(folder, each) for each in value]
    is_path = isinstance(value, str) and value != NO_MASK and not value.startswith(PATH_COLUMN) and "://" not in value
    return str(folder / Path(value).expanduser()) if is_path else value
