"""Single files beside a store's arrays, and what to say when its disk or server fails."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coreg_dask.errors import CoregError, StoreError
from coreg_dask.store.addresses import exists, filesystem, is_url


@contextmanager
def accessing(verb: str, address: str) -> Iterator[None]:
    try:
        yield
    except CoregError:
        raise
    except Exception as error:  # Each back end has its own classes for full disks, bad keys and unreachable hosts.
        raise StoreError(
            f"Cannot {verb} {address}: {str(error).rstrip('.')}. Mend that, and give the same command again."
        ) from error


def write_file(address: str, content: bytes, *, like: str | None = None) -> None:
    """Write a file that is seen whole or not at all. It can be made no more readable than the folder `like`."""
    with accessing("write", address):
        fs, path = filesystem(address)
        if is_url(address):
            fs.pipe_file(path, content)
            return
        draft = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            if like:
                model = Path(like).stat()
                draft.touch(model.st_mode & 0o666)
                if draft.stat().st_gid != model.st_gid:
                    draft.chmod(model.st_mode & (0o666 if model.st_mode & 0o004 else 0o600))
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def create_file(address: str, content: bytes) -> bool:
    """Write a file unless it exists, and say whether this call made it. Of several at once, only one does."""
    with accessing("write", address):
        fs, path = filesystem(address)
        if not is_url(address):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        try:
            with fs.open(path, "xb") as file:
                file.write(content)
        except OSError as error:  # MinIO's refusal does not come out as a FileExistsError.
            if isinstance(error, FileExistsError) or (is_url(address) and exists(address)):
                return False
            raise
    return True


def read_file(address: str) -> bytes:
    with accessing("read", address):
        fs, path = filesystem(address)
        return fs.cat_file(path)


def remove_file(address: str) -> None:
    with accessing("remove", address):
        fs, path = filesystem(address)
        fs.rm_file(path)


def remove_drafts(folder: str) -> None:
    """Remove what a `write_file` that was killed left in a folder."""
    for name in names_in(folder):
        if re.fullmatch(r"\.[0-9a-f]{32}\.partial", name):
            remove_file(f"{folder}/{name}")


def remove_folder(address: str) -> None:
    """Remove the files under a folder, if there are any.

    fsspec's own `rm` is not safe for this. It takes brackets in a path for a pattern, and given the root of a bucket it
    deletes the bucket with every version of its objects.
    """
    with accessing("remove", address):
        fs, root = filesystem(address)
        if is_url(address):
            for path in fs.find(root):
                fs.rm_file(path)
        elif Path(root).exists():
            shutil.rmtree(root)


def names_in(folder: str) -> set[str]:
    """A folder that does not exist is empty."""
    with accessing("read", folder):
        fs, root = filesystem(folder)
        try:
            return {path.rpartition("/")[2] for path in fs.ls(root, detail=False)}
        except FileNotFoundError, NotADirectoryError:
            return set()
