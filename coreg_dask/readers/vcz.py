"""VCF Zarr, as bio2zarr and sgkit write it. The coding is that of VCF."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Budget, Stream, Subjects, reading
from coreg_dask.readers.variants import Variant, allele_counts, gather, variants_of, with_dosages

_REQUIRED = ("sample_id", "contig_id", "variant_contig", "variant_position", "variant_allele")


class VczReader:
    def __init__(self, path: Path, hard_calls: bool) -> None:
        self._path = path
        with reading(path):
            self._group = _open(path)
            self._calls, self._dosages = self._group.get("call_genotype"), self._group.get("call_DS")
            lacking = [name for name in _REQUIRED if name not in self._group]
            if lacking or (self._calls is None and self._dosages is None):
                raise InputError(f"{path} is not VCF Zarr with genotypes: it lacks {[*lacking, 'call_genotype'][0]}.")
            self.subjects = Subjects(str(path), _text(self._group["sample_id"][:]))
        if hard_calls and self._calls is not None:
            self._dosages = None

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        return Stream(
            gather(self._sites(rows), len(rows), budget), self._group["variant_position"].shape[0], itemsize=1
        )

    def _sites(self, rows: np.ndarray) -> Iterator[tuple[list[Variant], np.ndarray]]:
        with reading(self._path):
            calls, dosages = _by_site(self._calls, rows), _by_site(self._dosages, rows)
            for variants in self._variants():
                site_calls, site_dosages = next(calls, None), next(dosages, None)
                if site_dosages is not None:
                    yield variants, with_dosages(site_calls, site_dosages.reshape(len(rows), -1).T[: len(variants)])
                elif site_calls is not None:
                    yield variants, allele_counts(site_calls, len(variants))

    def _variants(self) -> Iterator[list[Variant]]:
        group = self._group
        contigs, positions = _text(group["contig_id"][:]), group["variant_position"][:].tolist()
        names = _text(group["variant_id"][:]) if "variant_id" in group else ["."] * len(positions)
        columns = names, group["variant_contig"][:], positions, group["variant_allele"][:]
        for name, contig, position, alleles in zip(*columns, strict=True):
            yield variants_of(name, contigs[contig], position, _text(alleles))


def _open(path: Path) -> Any:
    return zarr.open_group(path, mode="r")


def _text(values: Any) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else value for value in values.tolist()]


def _by_site(array: Any, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Decompress each chunk once."""
    if array is not None:
        for start in range(0, array.shape[0], array.chunks[0]):
            yield from array.oindex[start : start + array.chunks[0], rows]
