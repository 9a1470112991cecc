"""Writing a study. Its root `zarr.json` comes last, so an interrupted write leaves nothing that opens."""

import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from coreg_dask.errors import StoreError
from coreg_dask.readers.missing import MISSING_CALL
from coreg_dask.store.addresses import filesystem, is_occupied, is_url, require_outside_stores
from coreg_dask.store.checked import create_array, open_group, write_array, write_frame
from coreg_dask.store.files import names_in, remove_folder
from coreg_dask.store.fingerprint import Fingerprint, checksum
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.source import features_per_block, reblocked

MANIFEST = "coreg_dask_study"
FORMAT_VERSION = 2


def require_vacant(address: str) -> None:
    require_outside_stores(address)
    if is_occupied(address):
        raise StoreError(f"{address} already exists, and nothing is overwritten. Remove it, or choose another name.")


def require_writable(address: str) -> None:
    """Try an object store with one small write, so that a wrong bucket or key is known before hours of reading."""
    if is_url(address):
        fs, path = filesystem(address)
        with _writing(address):
            fs.pipe_file(f"{path}/probe", b"")
            fs.rm_file(f"{path}/probe")


@contextmanager
def _writing(address: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot write {address}: {error}") from error


class StudyWriter:
    """Adds views to a study that is about to be committed, and collects what its manifest is to say of them."""

    def __init__(self, views: zarr.Group, fingerprint: Fingerprint) -> None:
        self._group = views
        self.fingerprint = fingerprint
        self.views: list[str] = []
        self.notes: list[str] = []
        self.configs: list[str] = []

    def add_view(
        self,
        name: str,
        meta: ViewMeta,
        dtype: np.dtype,
        blocks: Iterable[np.ndarray],
        subjects: pd.Index,
        families: np.ndarray | None,
    ) -> None:
        """Store a view of these subjects, given as consecutive blocks of shape (features, subjects), of any length."""
        step = features_per_block(len(subjects), meta.width)
        group = self._group.create_group(name, attributes={"families": families is not None, "checksums": True})
        meta.write(group)
        write_array(group, "feature", meta.features.index.to_numpy(), ["feature"])
        write_array(group, "sample", subjects.to_numpy(), ["sample"])
        if families is not None:
            write_array(group, "family", families, ["sample"])
        values = create_array(
            group,
            "values",
            shape=(meta.width, len(subjects)),
            dtype=dtype,
            chunks=(step, len(subjects)),
            dimensions=("feature", "sample"),
            attributes={"_FillValue": MISSING_CALL} if dtype == np.int8 else None,
        )
        written, checksums = 0, []
        for start, chunk in reblocked((block.astype(dtype, copy=False) for block in blocks), step):
            values[start : start + len(chunk)] = chunk
            checksums.append(checksum(chunk))
            written += len(chunk)
        if written != meta.width:
            raise StoreError(f"View {name!r} names {meta.width:,} features, and has values for {written:,}.")
        write_array(group, "checksum", np.array(checksums, np.uint32), ["chunk"])
        self.fingerprint.add_view(name, meta, dtype, subjects, checksums)
        self.views.append(name)


@contextmanager
def new_study(
    address: str, samples: pd.DataFrame, left_out: pd.DataFrame, phenotype_notes: Sequence[str] = ()
) -> Iterator[StudyWriter]:
    """Yield a writer, and commit the study if the block ends well. Otherwise remove what was written."""
    require_vacant(address)
    with _writing(address), _staged(address) as (staging, views):
        writer = StudyWriter(views, Fingerprint(samples.index))
        yield writer
        tables = open_group(f"{staging}/tables", "w-")
        write_frame(tables, "left_out", left_out)
        manifest = _with_views({}, writer) | _write_samples(tables, samples, phenotype_notes)
        open_group(staging, "w-").update_attributes({MANIFEST: manifest})


@contextmanager
def more_views(address: str, fingerprint: Fingerprint, names: Sequence[str]) -> Iterator[StudyWriter]:
    """Yield a writer of these further views. They count once one write of the manifest names them.

    `fingerprint` covers the views that the study has.
    """

    def remove_uncommitted() -> None:
        named = {name.lower() for name in names} - {name.lower() for name in _manifest(address)["views"]}
        for name in names_in(f"{address}/views"):
            if name.lower() in named:
                remove_folder(f"{address}/views/{name}")

    before = fingerprint.hexdigest()
    remove_uncommitted()  # by an attempt that was killed
    try:
        with _writing(address):
            writer = StudyWriter(open_group(f"{address}/views", "r+"), fingerprint)
            yield writer
            if (manifest := _manifest(address))["fingerprint"] != before:
                raise StoreError(f"{address} changed while the views were read. Add them again.")
            # Workers of a run that is under way look for its fingerprint here.
            manifest["earlier_fingerprints"] = [*manifest.get("earlier_fingerprints", ()), before]
            open_group(address, "r+").update_attributes({MANIFEST: _with_views(manifest, writer)})
    finally:
        remove_uncommitted()


def _with_views(manifest: dict[str, Any], writer: StudyWriter) -> dict[str, Any]:
    lists = {key: [*manifest.get(key, ()), *getattr(writer, key)] for key in ("views", "notes", "configs")}
    return manifest | lists | {"version": FORMAT_VERSION, "fingerprint": writer.fingerprint.hexdigest()}


@contextmanager
def _staged(address: str) -> Iterator[tuple[str, zarr.Group]]:
    """Yield the place to write at, and its new group of views.

    A local study is written beside its place and renamed. Object stores cannot rename, and are written in place.
    """
    staging = address if is_url(address) else f"{address}.partial-{uuid.uuid4().hex[:8]}"
    views = open_group(f"{staging}/views", "w-")  # This fails, and nothing is removed, if another writer came first.
    try:
        yield staging, views
        if staging != address:
            require_vacant(address)
            Path(staging).rename(address)
    except BaseException:
        with suppress(StoreError):
            for written in (
                (f"{staging}/zarr.json", f"{staging}/tables", f"{staging}/views") if is_url(address) else [staging]
            ):
                remove_folder(written)
        raise
    if staging != address:  # What killed attempts left behind holds subjects' data, and can no longer be renamed.
        for other in Path(address).parent.iterdir():
            if re.fullmatch(rf"{re.escape(Path(address).name)}\.partial-[0-9a-f]{{8}}", other.name):
                with suppress(StoreError):
                    remove_folder(str(other))


def _write_samples(tables: zarr.Group, samples: pd.DataFrame, notes: Sequence[str]) -> dict[str, Any]:
    name = f"samples-{uuid.uuid4().hex[:8]}"
    write_frame(tables, name, samples)
    return {"samples": name, "phenotype_notes": list(notes)}


def replace_samples(address: str, samples: pd.DataFrame, notes: Sequence[str]) -> None:
    """Write new phenotypes beside the old ones, and switch to them in one write of the manifest.

    Whichever table is then not in use is removed, with any that a killed attempt left behind.
    """
    root = open_group(address, "r+")
    try:
        with _writing(address):
            written = _write_samples(open_group(f"{address}/tables", "r+"), samples, notes)
            root.update_attributes({MANIFEST: _manifest(address) | written})
    finally:
        for name in names_in(f"{address}/tables") - {_manifest(address)["samples"]}:
            if re.fullmatch("samples-[0-9a-f]{8}", name):
                remove_folder(f"{address}/tables/{name}")


def _manifest(address: str) -> Any:
    return open_group(address).attrs[MANIFEST]
