"""A run of several outcomes: many traits, or each of three or more classes against the rest.

Each outcome is an ordinary run in a folder of its own, inside the folder of the whole.
"""

import csv
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from coreg_dask.analysis.options import as_model, as_names
from coreg_dask.design.codes import is_declared, is_unknown
from coreg_dask.design.coding import MOST_CLASSES, levels_of, refuse_stray_word
from coreg_dask.design.cohort import Cohort, phenotype
from coreg_dask.errors import InputError
from coreg_dask.readers.paths import matching
from coreg_dask.runs.outputs import is_output
from coreg_dask.runs.request import Request, require_free
from coreg_dask.settings import Settings
from coreg_dask.steps.population import exclusions
from coreg_dask.store.addresses import resolve
from coreg_dask.store.permissions import restrict_like
from coreg_dask.store.run import RunStore
from coreg_dask.store.run_owner import Owner
from coreg_dask.store.study import Study

_MOST_TRAITS = 1_000
_RESERVED = {"", "kept", "run.zarr", "study.zarr", "zarr.json"}


@dataclass(frozen=True)
class Several:
    """It stands in for a `Request`."""

    folder: str
    parts: dict[str, Request]
    classes: str | None
    """The outcome whose classes the parts are. None for traits."""

    @property
    def store(self) -> str:
        return f"{self.folder}/run.zarr"

    @property
    def folders(self) -> dict[str, str]:
        return {name: part.folder.rpartition("/")[2] for name, part in self.parts.items()}

    @property
    def settings(self) -> Settings:
        return next(iter(self.parts.values())).settings

    @property
    def study(self) -> dict[str, Any]:
        return next(iter(self.parts.values())).study

    def of_saved(self, study: Study) -> Several:
        return replace(self, parts={name: part.of_saved(study) for name, part in self.parts.items()})

    def check_folder(self) -> RunStore | None:
        """Traits may be added to a run, or left out of it. Each part checks its own folder."""
        if not RunStore.exists(self.store):
            require_free(self.folder)
            return None
        manifest = (store := RunStore(self.store, write=True)).manifest
        if "outcomes" not in manifest or manifest["classes"] != self.classes:
            raise InputError(f"{self.folder} holds a run of another outcome. Choose another folder.")
        if manifest["study"]["fingerprint"] != self.study["fingerprint"]:
            raise InputError(f"{self.folder} holds a run of another study. Choose another folder.")
        return store

    def open(self, study: Study) -> RunStore:
        store = self.check_folder()
        restrict_like(self.store, study.address)
        manifest = {"outcomes": {}, "classes": self.classes, "study": self.study}
        store = store or RunStore.create(self.store, manifest, {}, {})
        for part in self.parts.values():
            if not part.check_folder(study):
                with Owner(part.store) as owner:
                    part.open(study)
                    owner.report(state="interrupted", message="This outcome has not had its turn yet.")
        return store


def request_of(study: Study, arguments: Mapping[str, Any]) -> tuple[Request | Several, Cohort]:
    """From the arguments of `run`. The cohort is that of the first outcome."""
    samples, classes = study.phenotypes(), None
    if traits := _traits(samples, arguments):
        changes = {name: _for_trait(samples, arguments, name, traits) for name in traits}
    elif levels := _levels(study, samples, arguments):
        classes = phenotype(samples, str(arguments["outcome"]))
        others = [name for name in _columns(samples, arguments, "categorical") if name != classes]
        changes = {level: {"positive": level, "categorical": others} for level in levels}
    else:
        return Request.of(study, arguments)
    folder, names = resolve(arguments["output"]), _folder_names(list(changes) if classes else list(samples))
    made = {
        name: Request.of(study, {**arguments, **each, "output": f"{folder}/{names[name]}"})
        for name, each in changes.items()
    }
    several = Several(folder, {name: request for name, (request, _) in made.items()}, classes)
    several.check_folder()
    return several, next(iter(made.values()))[1]


def _columns(samples: pd.DataFrame, arguments: Mapping[str, Any], *options: str) -> list[str]:
    given = (
        name for option in options if arguments[option] is not None for name in as_names(option, arguments[option])
    )
    return [phenotype(samples, name) for name in given]


def _traits(samples: pd.DataFrame, arguments: Mapping[str, Any]) -> list[str]:
    """The phenotypes that a list or a pattern names. One plain name gives none."""
    outcome, columns = arguments["outcome"], list(samples)
    if isinstance(outcome, str):
        if not re.search("[,*?]", outcome) or outcome.casefold() in map(str.casefold, columns):
            return []
        outcome = [name.strip() for name in next(csv.reader([outcome], skipinitialspace=True)) if name.strip()]
    elif not isinstance(outcome, list | tuple | pd.Index):
        return []
    adjusted, found = _columns(samples, arguments, "covariates", "categorical", "linear", "groups"), []
    for name in as_names("outcome", outcome):
        if name in columns or not re.search("[*?]", name):
            found.append(phenotype(samples, name))
        elif fitting := [columns[at] for at in matching(columns, name) if columns[at] not in adjusted]:
            found += fitting
        else:
            raise InputError(f"No phenotype fits {name!r}, other than covariates and groups.")
    if not 0 < len(found := list(dict.fromkeys(found))) <= _MOST_TRAITS:
        raise InputError(f"`outcome` names {len(found):,} traits. A run takes from 1 to {_MOST_TRAITS:,}.")
    return found


def _for_trait(samples: pd.DataFrame, arguments: Mapping[str, Any], trait: str, traits: list[str]) -> dict[str, Any]:
    """Each trait takes the declared codes of its own column, and not those of the other traits."""
    changes: dict[str, Any] = {"outcome": trait}
    for option in ("missing", "real"):
        if isinstance(given := arguments[option], Mapping):
            own = {name: each for name, each in given.items() if phenotype(samples, name) not in set(traits) - {trait}}
            changes[option] = own or None
    return changes


def _levels(study: Study, samples: pd.DataFrame, arguments: Mapping[str, Any]) -> list[str]:
    """The outcome's classes among those who can be used, if there are three or more and none was singled out."""
    outcome = arguments["outcome"]
    if not isinstance(outcome, str) or arguments["positive"] is not None or not as_model(arguments["model"]).predicts:
        return []
    column = samples[outcome := phenotype(samples, outcome)]
    if column.dtype.kind == "f" and outcome not in _columns(samples, arguments, "categorical"):
        return []
    needed = _columns(samples, arguments, "covariates", "categorical", "linear", "groups")
    missing, real = (_declared(samples, arguments[option], outcome) for option in ("missing", "real"))
    views = [view for view in study.meta if view.lower() in map(str.lower, as_names("views", arguments["views"] or ()))]
    lacking = exclusions(study.present, Settings(views=views or list(study.meta)), every_view=True).index
    used = samples[[outcome, *needed]].notna().all(axis=1) & ~samples.index.isin(lacking)
    column = column[used & ~is_declared(column, missing) & ~is_unknown(column, real)]
    if column.dtype.kind != "f":
        refuse_stray_word(column)
    return levels if 2 < len(levels := levels_of(column)) <= MOST_CLASSES else []


def _declared(samples: pd.DataFrame, given: Any, column: str) -> list[str]:
    named = given.items() if isinstance(given, Mapping) else ()
    return [
        str(value) for name, values in named if phenotype(samples, name) == column for value in np.atleast_1d(values)
    ]


def _folder_names(names: list[str]) -> dict[str, str]:
    """Names that are safe on any file system, and that stay the same when a run takes other traits."""
    plain = {name: re.sub(r"[^\w.-]+", "_", name)[:80].strip("._-") for name in names}
    counts = pd.Series(plain).str.casefold().value_counts()
    clashing = {*counts.index[counts > 1], *_RESERVED}
    return {
        name: f"{text}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
        if text.casefold() in clashing or is_output(text.casefold())
        else text
        for name, text in plain.items()
    }
