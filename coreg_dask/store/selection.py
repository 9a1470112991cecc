"""Which subjects and features `Study.select` keeps, and the record of that."""

import base64
import math
import os
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.conditions import Condition, Reading
from coreg_dask.readers.tables import find_column
from coreg_dask.store import feature_choices
from coreg_dask.store.meta import ViewMeta

Choice = str | os.PathLike[str] | Iterable[str | int]
PerView = Choice | int | Mapping[str, Choice | int] | None


@dataclass(frozen=True)
class Kept:
    """Flags for the subjects and features of a whole study, and the options that chose them, as text.

    `features` has the views that lost some. `views` and `fingerprint` are those of the whole study when it was cut.
    """

    subjects: np.ndarray
    features: dict[str, np.ndarray]
    options: dict[str, list[str]]
    views: list[str]
    fingerprint: str

    def record(self) -> dict[str, Any]:
        """The flags make the record stand alone, where a list has changed or a mask's file is out of reach."""
        features = {view: _packed(flags) for view, flags in self.features.items()}
        whole = {"views": self.views, "fingerprint": self.fingerprint}
        return {**self.options, "resolved": {**whole, "subjects": _packed(self.subjects), "features": features}}

    @classmethod
    def read(cls, resolved: Mapping[str, Any], options: Mapping[str, Any]) -> Kept:
        features = {view: _unpacked(text) for view, text in resolved["features"].items()}
        given = {name: list(texts) for name, texts in options.items() if texts}
        return cls(_unpacked(resolved["subjects"]), features, given, list(resolved["views"]), resolved["fingerprint"])

    def then(self, further: Kept) -> Kept:
        """Apply a further selection, whose flags are for what this one keeps."""
        features = dict(self.features)
        for view, flags in further.features.items():
            features[view] = _within(features[view], flags) if view in features else flags
        names = dict.fromkeys([*self.options, *further.options])
        options = {name: self.options.get(name, []) + further.options.get(name, []) for name in names}
        return Kept(_within(self.subjects, further.subjects), features, options, self.views, self.fingerprint)

    def phrases(self, view: str) -> list[str]:
        """How a view's features were chosen, for a methods paragraph."""
        return [
            f"selected by {option} ({text.partition('=')[2]})"
            for option in feature_choices.CHOOSERS
            for text in self.options.get(option, ())
            if text.partition("=")[0] == view
        ]


def _within(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    flags = outer.copy()
    flags[outer] = inner
    return flags


def _packed(flags: np.ndarray) -> str:
    return f"{len(flags)}:{base64.b64encode(zlib.compress(np.packbits(flags).tobytes())).decode()}"


def _unpacked(text: str) -> np.ndarray:
    length, _, packed = text.partition(":")
    bits = np.frombuffer(zlib.decompress(base64.b64decode(packed)), np.uint8)
    return np.unpackbits(bits, count=int(length)).astype(bool)


def chosen_subjects(samples: pd.DataFrame, where: Any, subjects: Any) -> tuple[np.ndarray, dict[str, list[str]]]:
    """Flag those who meet every condition and are listed, and say so in words that hold no IDs."""
    kept, conditions = np.ones(len(samples), bool), [where] if isinstance(where, str) else list(where or ())
    for text in conditions:
        kept &= Condition(str(text)).holds(lambda name: _column(samples, name))
    options = {"where": conditions}
    if subjects is not None:
        flags, words = feature_choices.listed(samples.index, subjects, "subjects")
        kept, options["subjects"] = kept & flags, [words]
    if not kept.any():
        raise InputError(f"No subject is left after selecting {' and '.join(chain(*options.values()))}.")
    return kept, options


def _column(samples: pd.DataFrame, name: str) -> tuple[list[str], Reading]:
    column = samples[find_column(samples, name, "the phenotypes")]
    if column.dtype.kind == "f":
        return [repr(value) for value in column.tolist()], float
    return column.fillna("").tolist(), lambda cell: None if cell else math.nan


def chosen_features(
    metas: Mapping[str, ViewMeta], arguments: Mapping[str, Any]
) -> tuple[dict[str, np.ndarray], dict[str, list[str]]]:
    """Flag the features that meet every option, for each view that an option names."""
    kept: dict[str, np.ndarray] = {}
    options: dict[str, list[str]] = {}
    for option, (choose, fits) in feature_choices.CHOOSERS.items():
        for view, choice in _by_view(option, arguments[option], metas, fits):
            flags, words = choose(view, metas[view], choice)
            kept[view] = kept.get(view, True) & flags
            options.setdefault(option, []).append(f"{view}={words}")
            if not kept[view].any():
                raise InputError(f"No feature of view {view!r} is left after selecting by `{option}` ({words}).")
    return {view: flags for view, flags in kept.items() if not flags.all()}, options


def _by_view(
    option: str, given: Any, metas: Mapping[str, ViewMeta], fits: Callable[[ViewMeta], bool]
) -> list[tuple[str, Any]]:
    """A choice names its view, by a dict or as VIEW=CHOICE, unless only one view could be meant."""
    if given is None or (isinstance(given, tuple | Mapping) and not given):
        return []
    texts = [given] if isinstance(given, str) else given if isinstance(given, Sequence) else []
    fitting = [view for view, meta in metas.items() if fits(meta)]
    if isinstance(given, Mapping):
        named = list(given.items())
    elif texts and all(re.match(r"[\w-]+=", str(text)) for text in texts):
        named = [tuple(text.split("=", 1)) for text in texts]
    elif len(fitting) == 1:
        named = [(fitting[0], texts[0] if isinstance(given, tuple) and len(texts) == 1 else given)]
    else:
        remedy = f"Name one of {', '.join(fitting)}, as VIEW=..." if fitting else "No view of this study allows that."
        raise InputError(f"`{option}` selects the features of one view. {remedy}")
    for view, _ in named:
        if view not in fitting:
            raise InputError(f"`{option}` cannot select in view {view!r}. It can in: {', '.join(fitting) or 'none'}.")
    return named
