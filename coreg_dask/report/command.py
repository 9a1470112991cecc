"""The command, and the Python call, that give a run again."""

import shlex
from dataclasses import MISSING, fields
from typing import Any

from coreg_dask.analysis.result import Result
from coreg_dask.analysis.settings import Settings
from coreg_dask.resampling.grids import GAMMAS
from coreg_dask.solvers.recipe import Recipe

_DEFAULTS = {each.name: each.default for kind in (Recipe, Settings) for each in fields(kind) if each.default != MISSING}
_UNSAVED = "study.zarr"


def command(result: Result) -> str | None:
    """None if a covariate's name holds a comma, at which the command line would split it."""
    if any("," in name for name in result.settings.covariates):
        return None
    lines = [shlex.join(["coreg-dask", "run", result.study["address"] or _UNSAVED, "-o", "results"])]
    for name, value in _options(result).items():
        option = f"--{name.replace('_', '-')}"
        for words in [[option]] if value is True else [[option, text] for text in _texts(name, value)]:
            if len(lines[-1]) + len(quoted := shlex.join(words)) < 90:
                lines[-1] += f" {quoted}"
            else:
                lines.append(quoted)
    return " \\\n    ".join(lines)


def call(result: Result) -> str:
    options = (f"{name}={value!r}" for name, value in _options(result).items())
    arguments = [repr(result.study["address"] or _UNSAVED), "'results'", *options]
    return "import coreg_dask as cd\n\nresult = cd.run(\n" + "".join(f"    {each},\n" for each in arguments) + ")"


def _options(result: Result) -> dict[str, Any]:
    """The keywords of `run` that are not at their defaults."""
    settings = result.settings
    options = {name: value for name, value in settings.as_dict().items() if value not in (_DEFAULTS.get(name), [])}
    default = list(GAMMAS) if len(settings.views) > 1 else [0]
    if settings.recipe.canonical or settings.recipe.model == "lasso" or settings.gamma == default:
        del options["gamma"]
    if settings.lam:
        options["lam"] = [lam[0] if len(set(lam)) == 1 else tuple(lam) for lam in settings.lam]
    for regions in result.region_sets:
        if file := regions.origin.get("file"):
            options.setdefault("regions", {}).setdefault(regions.view, []).append(file)
        if labels := regions.origin.get("labels"):
            options.setdefault("region_labels", {})[regions.view] = labels
        if window := regions.origin.get("window"):
            options["gene_window"] = window
    return options


def _texts(name: str, value: Any) -> list[str]:
    """An option's value on the command line, for each time that the option is given."""
    if name == "regions":
        return [f"{view}={file}" for view, files in value.items() for file in files]
    if name == "region_labels":
        return [f"{view}={file}" for view, file in value.items()]
    items = value if isinstance(value, list) else [value]
    return [",".join(":".join(map(_text, item)) if isinstance(item, tuple) else _text(item) for item in items)]


def _text(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
