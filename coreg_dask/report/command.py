"""The command, and the Python call, that give a run again. Files go by their bare names."""

import shlex
from collections.abc import Mapping
from typing import Any

from coreg_dask.analysis.findings import Findings
from coreg_dask.models import MODELS
from coreg_dask.report.words import file_name
from coreg_dask.resampling.rules import FalseSelectionBound, FixedThreshold
from coreg_dask.settings import Settings

_UNSAVED = "study.zarr"


def command(result: Findings, changes: Mapping[str, Any] | None = None) -> str | None:
    """None for what only Python can give: a user's own model or rule. An empty value in `changes` drops an option."""
    if _own_objects(result):
        return None
    lines = [shlex.join(["coreg-dask", "run", _study(result), "-o", "results"])]
    chosen = {"in_regions" if name == "regions" else name: tuple(each) for name, each in selection(result).items()}
    options = chosen | _options(result) | dict(changes or {})
    for name, value in ((name, value) for name, value in options.items() if value or name not in (changes or {})):
        option = f"--{name.replace('_', '-')}"
        for words in [[option]] if value is True else [[option, text] for text in _texts(name, value)]:
            if len(lines[-1]) + len(quoted := shlex.join(words)) < 90:
                lines[-1] += f" {quoted}"
            else:
                lines.append(quoted)
    return " \\\n    ".join(lines)


def call(result: Findings) -> str:
    own = _own_objects(result)
    options = [f"{name}={value!r}" for name, value in _options(result).items() if name not in own]
    study = repr(_study(result))
    if chosen := [f"{name}={each[0] if len(each) == 1 else each!r}" for name, each in selection(result).items()]:
        study = f"cd.open_study({study}).select({', '.join(chosen)})"
    arguments = [f"{each}," for each in (study, "'results'", *options)]
    arguments += [f"{name}=...,  # {title}" for name, title in own.items()]
    return "import coreg_dask as cd\n\nresult = cd.run(\n" + "".join(f"    {each}\n" for each in arguments) + ")"


def _study(result: Findings) -> str:
    """A study that was in memory, or was edited there, has to be saved first."""
    return file_name(result.study["address"]) if _is_stored(result) else _UNSAVED


def _is_stored(result: Findings) -> bool:
    return bool(result.study["address"]) and not result.study["edited"]


def selection(result: Findings) -> dict[str, list[str]]:
    """The options that cut a stored study. A list that was typed is only counted, since it may hold subjects' IDs."""
    chosen = result.study.get("selection", {}) if _is_stored(result) else {}
    return {name: [text.partition(", of whose")[0] for text in chosen[name]] for name in chosen if name != "resolved"}


def _own_objects(result: Findings) -> dict[str, str]:
    """The user's own model and rule, by the option that takes each."""
    model = {} if result.model.name in MODELS else {"model": result.model.title}
    built_in = result.stable.rule in (FixedThreshold.__name__, FalseSelectionBound.__name__)
    return model | ({} if built_in else {"rule": result.stable.rule})


def _options(result: Findings) -> dict[str, Any]:
    """The keywords of `run` that are not at their defaults."""
    settings, defaults = result.settings, Settings().as_dict()
    options = {name: value for name, value in settings.as_dict().items() if value != defaults[name]}
    if settings.lam:
        options["lam"] = [lam[0] if len(set(lam)) == 1 else tuple(lam) for lam in settings.lam]
    for regions in result.region_sets:
        if file := regions.origin.get("file"):
            options.setdefault("regions", {}).setdefault(regions.view, []).append(file_name(file))
        if labels := regions.origin.get("labels"):
            options.setdefault("region_labels", {})[regions.view] = file_name(labels)
        if window := regions.origin.get("window"):
            options["gene_window"] = window
    return options


def _texts(name: str, value: Any) -> list[str]:
    """An option's value on the command line, for each time that the option is given."""
    if isinstance(value, tuple):
        return list(value)
    if name == "regions":
        return [f"{view}={file}" for view, files in value.items() for file in files]
    if name in ("missing", "real"):
        return [f"{column}={','.join(values)}" for column, values in value.items()]
    if name == "region_labels":
        return [f"{view}={file}" for view, file in value.items()]
    if name in ("outcome", "covariates", "categorical", "linear") and isinstance(value, list):
        return [",".join('"' + each.replace('"', '""') + '"' if {*each} & {*',"'} else each for each in value)]
    items = value if isinstance(value, list) else [value]
    return [",".join(":".join(map(_text, item)) if isinstance(item, tuple) else _text(item) for item in items)]


def _text(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
