"""Brings a run's folder up to date with a result, without losing anything that the user put there."""

import hashlib
import re
import warnings

from coreg_dask.errors import FileWarning, StoreError
from coreg_dask.runs.rendering import PRIVATE, render
from coreg_dask.runs.result import Overview, Result
from coreg_dask.runs.storage import stored_outputs, write_records
from coreg_dask.store.addresses import exists
from coreg_dask.store.files import names_in, read_file, remove_drafts, remove_file, write_file
from coreg_dask.store.run import RunStore
from coreg_dask.store.run_owner import Owner

_OUTPUTS = re.compile(
    r"(selection|regions|path|loci|association)_[\w-]+\.tsv|(frequency|z|loci)_[\w.-]+\.(nii|nii\.gz|gii|mgz)|summary\.json|report\.html"
    r"|figures(/\w[\w.-]*\.svg)?|(cv|correlations|nested|classification|permutations|views|agreement|links|private)\.tsv"
    r"|(outcomes|confusion)\.tsv"
)


def is_output(name: str) -> bool:
    return bool(_OUTPUTS.fullmatch(name))


class Update:
    """A result's files, compared with those in the folder. Nothing is written before `apply`.

    The manifest has a digest of each file that the run wrote. A file with another digest was edited. It stays in place
    if the run has nothing new to write there, and is otherwise moved under `kept/`.
    """

    def __init__(self, folder: str, store: RunStore, result: Result | Overview) -> None:
        self.folder, self.store, self.result = folder, store, result
        self.files = dict(render(result))
        self.digests = {name: [_digest(content)] for name, content in self.files.items()}
        self.known = {name: digests for name, digests in stored_outputs(store).items() if is_output(name)}
        self.stale: list[str] = []
        self.edited: list[str] = []
        for name in sorted(self.files.keys() | self.known.keys()):
            if exists(f"{folder}/{name}"):
                self._compare(name, _digest(read_file(f"{folder}/{name}")))

    def _compare(self, name: str, found: str) -> None:
        if [found] == self.digests.get(name):
            del self.files[name]
        elif name not in self.known:
            raise StoreError(
                f"{self.folder} holds {name}, which the run did not write and would overwrite. Move it, and give the "
                "same command again. The fits are kept."
            )
        elif found in self.known[name]:
            self.stale.append(name)
        elif self.known[name] == self.digests.get(name):
            del self.files[name]
        else:
            self.edited.append(name)

    def apply(self, owner: Owner, earlier: Result | None = None) -> None:
        """Outdated files go before any new one comes, so a kill can leave files missing but never two answers."""
        entries = write_records(self.store, self.result, earlier)
        owner.check()
        self._keep_edited()
        for name in self.stale:
            remove_file(f"{self.folder}/{name}")
        self.store.commit(**entries, outputs=self.digests)
        for name, content in self.files.items():
            self._write(f"{self.folder}/{name}", content)
        self.store.remove_unused_records()
        for folder in (self.folder, f"{self.folder}/figures"):
            remove_drafts(folder)
        owner.report(state="done", done=1)

    def _write(self, address: str, content: bytes) -> None:
        write_file(address, content, like=self.store.address if address.endswith(f"/{PRIVATE}") else None)

    def _keep_edited(self) -> None:
        if not self.edited:
            return
        taken = [int(name) for name in names_in(f"{self.folder}/kept") if name.isdigit()]
        kept = f"{self.folder}/kept/{max(taken, default=0) + 1}"
        for name in self.edited:
            self._write(f"{kept}/{name}", read_file(f"{self.folder}/{name}"))
            remove_file(f"{self.folder}/{name}")
        message = f"These files may hold your edits, so they were moved to {kept}: {', '.join(self.edited)}."
        warnings.warn(message, FileWarning, stacklevel=2)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
