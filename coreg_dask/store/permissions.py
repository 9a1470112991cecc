"""Keeps what a run stores about subjects from anyone who may not read the study."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from coreg_dask.store.addresses import is_url

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO


def restrict_like(folder: str, study: str | None) -> None:
    """Take a local folder's permissions away from those who cannot read the study.

    Nothing is known of who may read a study in memory or in a bucket, so the folder is then its owner's alone.
    """
    if is_url(folder):
        return
    path, denied = Path(folder), _GROUP | _OTHERS
    if study and not is_url(study):
        manifest = Path(study, "zarr.json")
        if os.name == "posix" and not _readable(manifest, None):
            with suppress(OSError):  # Its owner need not be a member of the study's group.
                os.chown(path, -1, manifest.stat().st_gid)
        denied = _OTHERS * (not _readable(manifest, None)) | _GROUP * (not _readable(manifest, path.stat().st_gid))
    if (mode := stat.S_IMODE(path.stat().st_mode)) & denied:
        path.chmod(mode & ~denied)


def _readable(file: Path, group: int | None) -> bool:
    """Whether someone who owns nothing on the way, and is in this one group or none, can read a file."""
    steps = [(file.stat(), stat.S_IROTH), *((folder.stat(), stat.S_IXOTH) for folder in file.parents)]
    return all(found.st_mode & (bit << 3 if found.st_gid == group else bit) for found, bit in steps)
