"""Every option of an analysis, with its default, its limits and its line of help, declared once.

The Python calls take their defaults from here, and the command line builds its options from here. This module imports
no numerical library, so that `--help` stays quick.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from math import inf
from numbers import Integral, Real
from typing import Any, Literal

from coreg_dask.errors import InputError

THRESHOLD = 0.9
"""The frequency from which a feature is stable, unless the user sets a rule."""
MOST_FDR = 0.25
"""Loci are listed far enough down for any false discovery rate up to this."""


def _option(default: Any, help: str, **about: Any) -> Any:
    """`about` may hold `limits` for a whole number, `choices`, a `metavar`, and two marks.

    An option that is `resumable` only adds work or changes how it is read, so it may differ when a run is given again.
    One that is `of_model` belongs to the model, which refuses it if it has no such parameter.
    """
    return field(default=default, metadata={"help": help, **about})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The choices in an analysis, in a form that JSON holds. `run` describes each."""

    outcome: str | None = _option(
        None, "The phenotype to predict, or several: A,B or a pattern with *. CCA needs none.", metavar="COL"
    )
    positive: str | None = _option(None, "The level of the outcome to set against the rest.", metavar="LEVEL")
    covariates: Sequence[str] = _option((), "Phenotypes to remove inside every fit.")
    categorical: Sequence[str] = _option((), "Covariates whose numbers are codes.")
    linear: Sequence[str] = _option((), "Covariates of a few whole numbers that are to be a trend, not categories.")
    missing: dict[str, list[str]] | None = _option(None, "A phenotype's codes for missing.", metavar="COL=CODE,...")
    real: dict[str, list[str]] | None = _option(
        None, "A phenotype's values that look like such codes, and are real.", metavar="COL=VALUE,..."
    )
    genotype_pcs: int | None = _option(
        None,
        "The ancestry components to add as covariates. [default: those that stand out]",
        limits=(0, 100),
        metavar="K",
    )
    kinship: str | None = _option(
        None, "A KING or GCTA file of kinship, or none. [default: from the genotypes]", metavar="FILE"
    )
    groups: str | None = _option(None, "Families, which stay together in folds, draws and permutations.", metavar="COL")
    views: Sequence[str] = _option((), "The views to use. [default: all]")
    keep_outliers: bool = _option(False, "Use subjects whose view is on another scale than everyone else's.")

    model: str = _option("mtcoreg", "mtcoreg, coreg, lasso, scca (sparse CCA) or rcca (ridge CCA).", metavar="NAME")
    loss: str = _option(
        "squared", "logistic is for MT-CoReg and the lasso.", choices=("squared", "logistic"), of_model=True
    )
    init: str = _option(
        "outcome", "Where MT-CoReg starts; ridge CCA is the paper's.", choices=("outcome", "ridge"), of_model=True
    )
    components: int = _option(1, "The pairs of scores that CCA finds.", limits=(1, 20), of_model=True)
    tol: float = _option(1e-4, "The optimality at which a fit has converged.", of_model=True)
    max_iter: int = _option(20_000, "The most sweeps in a fit.", limits=(1, inf), of_model=True)
    gamma: list[float] | None = _option(None, "Weights of agreement to try. [default: 0 to 0.9]", metavar="G,...")
    lam: list[list[float]] | None = _option(
        None, "Penalties to try; L1:L2 is one for each view. [default: from the data]", metavar="L,..."
    )
    folds: int = _option(10, "The folds of cross-validation.", limits=(2, 1_000))
    scheme: Literal["bootstrap", "pairs"] = _option(
        "bootstrap", "How to resample; pairs are half-samples, which `max_false` needs.", choices=("bootstrap", "pairs")
    )
    seed: int = _option(0, "One seed gives the same files on any cluster.", limits=(0, 2**63 - 1))

    fdr: float = _option(0.05, "The false discovery rate at which loci are called found.", metavar="Q", resumable=True)
    null_draws: int = _option(
        999, "The permutations behind the loci's error rates; 0 skips the loci.", limits=(0, 100_000), resumable=True
    )
    resamples: int = _option(100, "The refits. Raising it extends a run.", limits=(1, 100_000), resumable=True)
    threshold: float | None = _option(
        None, f"The frequency from which a feature is stable; a new run takes {THRESHOLD}.", resumable=True
    )
    max_false: float | None = _option(
        None, "Set the thresholds for at most N expected false selections.", metavar="N", resumable=True
    )
    nested: bool = _option(
        False, "Score the tuning itself on outer folds, and classify on its features.", resumable=True
    )
    path: bool = _option(False, "Add frequencies from twice the chosen lam to half of it.", resumable=True)
    permutations: int = _option(
        0, "Add a permutation test. Each costs a whole tuning.", limits=(0, 100_000), metavar="N", resumable=True
    )

    @property
    def columns(self) -> list[str]:
        """The phenotypes in use."""
        return list(dict.fromkeys(name for name in (self.outcome, *self.covariates, self.groups) if name))

    def as_dict(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self), default=lambda number: number.item()))

    def differences(self, stored: Settings) -> list[str]:
        """Say what keeps these settings from resuming a run that has the `stored` ones."""
        ours, theirs = self.as_dict(), stored.as_dict()
        changed = (name for name in ours if ours[name] != theirs[name] and name not in marked("resumable"))
        return [f"`{name}` is {_shown(theirs[name])} there and {_shown(ours[name])} now" for name in changed]


OPTIONS = {each.name: each for each in fields(Settings)}


def marked(mark: str) -> list[str]:
    """The names of the options that are "resumable", or "of_model"."""
    return [name for name, option in OPTIONS.items() if option.metadata.get(mark)]


def check_option(name: str, value: Any) -> None:
    """Hold a value to the limits or choices that its option declares."""
    option = OPTIONS[name]
    if "limits" in option.metadata:
        check_count(name, value, *option.metadata["limits"])
    if (choices := option.metadata.get("choices")) and value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}; got {value!r}.")
    if name == "fdr" and not (isinstance(value, Real) and 0 < float(value) <= MOST_FDR):
        raise InputError(f"`fdr` is a rate above 0 and up to {MOST_FDR}, such as 0.05; got {value!r}.")
    if option.type is bool and value not in (True, False):
        raise InputError(f"`{name}` must be True or False; got {value!r}.")


def check_count(name: str, value: Any, least: int, most: float = inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = f"from {least:,} to {most:,}" if most < inf else f"of at least {least}"
        raise InputError(f"`{name}` must be a whole number {limits}; got {value!r}.")


def _shown(value: Any) -> Any:
    return "the default" if value is None else value
