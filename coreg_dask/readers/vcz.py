"""VCF Zarr, as bio2zarr and sgkit write it. The coding is that of VCF."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Budget, Stream, Subjects, reading
from coreg_dask.readers.dosages import DOSAGE_FIELDS, in_order_of_use, site_counts
from coreg_dask.readers.variants import Variant, gather, variants_of

_REQUIRED = ("sample_id", "contig_id", "variant_contig", "variant_position", "variant_allele")


class VczReader:
    def __init__(self, path: Path, hard_calls: bool) -> None:
        self._path = path
        with reading(path):
            self._group = _open(path)
            self._calls = self._group.get("call_genotype")
            names = [name for name in DOSAGE_FIELDS if f"call_{name}" in self._group]
            self._fields = [] if hard_calls and self._calls is not None else in_order_of_use(names, self._calls)
            lacking = [name for name in _REQUIRED if name not in self._group]
            if lacking or (self._calls is None and not names):
                raise InputError(f"{path} is not VCF Zarr with genotypes: it lacks {[*lacking, 'call_genotype'][0]}.")
            self.subjects = Subjects(str(path), _text(self._group["sample_id"][:]))

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        blocks = gather(self._path, self._sites(rows), len(rows), budget)
        return Stream(blocks, self._group["variant_position"].shape[0], itemsize=1)

    def _sites(self, rows: np.ndarray) -> Iterator[tuple[list[Variant], np.ndarray]]:
        with reading(self._path):
            expected = self._group["variant_position"].shape[0], len(self.subjects.ids)
            arrays = [self._group[f"call_{name}"] for name in self._fields]
            for array in (self._calls, *arrays):
                if array is not None and array.shape[:2] != expected:
                    raise InputError(f"In {self._path}, {array.path} has shape {array.shape}, and needs {expected}.")
            calls, dosages = _by_site(self._calls, rows), [_by_site(array, rows) for array in arrays]
            for variants in self._variants():
                fields = zip(self._fields, [next(each).reshape(len(rows), -1) for each in dosages], strict=True)
                yield variants, site_counts(self._path, variants, len(rows), next(calls, None), fields)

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
