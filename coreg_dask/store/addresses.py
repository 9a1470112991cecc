"""Where a store lives: a local path or an fsspec URL that is safe to keep and to print."""

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import fsspec

from coreg_dask.errors import InputError, StoreError

Address = str | os.PathLike[str]


def is_url(address: str) -> bool:
    return "://" in address


def resolve(address: Address) -> str:
    """Return an absolute path or a URL. A URL that carries credentials is refused, and is not echoed."""
    if not isinstance(address, str | os.PathLike):
        raise InputError(f"Expected the path or URL of a study or a run's folder, and got a {type(address).__name__}.")
    text = os.fspath(address).removeprefix("file://")
    if not is_url(text):
        return str(Path(text).expanduser().resolve())
    for link in text.split("::"):
        url = urlsplit(link)
        # An unescaped secret may hold "/", which ends the host part early; Azure writes container@account.
        has_password = ":" in url.netloc.rpartition("@")[0] or (":" in url.netloc and "@" in url.path)
        if has_password or url.query or ("@" in url.netloc and url.scheme not in ("abfs", "abfss", "sftp", "ssh")):
            raise InputError(
                "The URL carries credentials or a query string, which would be copied into results and sent to "
                "workers. Give the bare URL, and put credentials in the environment (such as AWS_ACCESS_KEY_ID)."
            )
    return text.rstrip("/")


def filesystem(address: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """Return the file system of a resolved address, with no cached listings, and the path on it."""
    if not is_url(address):
        return fsspec.filesystem("file"), address
    try:
        fs, path = fsspec.url_to_fs(address)
    except (ImportError, ValueError) as error:
        remedy = " Install coreg-dask[s3]." if address.startswith("s3") else ""
        raise StoreError(f"Cannot use {address}: {error}.{remedy}") from error
    fs.invalidate_cache()
    return fs, path


def exists(address: str) -> bool:
    """Say whether a file or folder lies at a resolved address."""
    fs, path = filesystem(address)
    try:
        fs.info(path)
    except FileNotFoundError, NotADirectoryError:
        return False
    except Exception as error:  # Each back end has its own classes for bad credentials and unreachable hosts.
        raise StoreError(f"Cannot reach {address}: {error}") from error
    return True


def is_occupied(address: str) -> bool:
    """Say whether anything but an empty folder lies at a resolved address."""
    fs, path = filesystem(address)
    return exists(address) and bool(fs.isfile(path) or fs.ls(path, detail=False))


def require_outside_stores(address: str) -> None:
    """Refuse to write inside a study or a `run.zarr`, where files would pass for its parts and go wherever it goes."""
    scheme, separator, path = address.rpartition("://")
    for folder in PurePosixPath(path).parents if separator else Path(path).parents:
        store = f"{scheme}{separator}{folder}"
        inside = False
        with suppress(StoreError):  # A key that may write one prefix of a bucket need not be able to read above it.
            inside = bool(folder.name) and exists(f"{store}/zarr.json")
        if inside:
            raise StoreError(f"{address} lies inside the Zarr store {store}. Choose a place outside it.")
