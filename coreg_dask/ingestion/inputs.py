"""From the arguments of `ingest` to a reader for each view."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from coreg_dask.errors import InputError
from coreg_dask.readers import image_lists
from coreg_dask.readers.images import ImageReader
from coreg_dask.readers.subject_tables import SubjectTable, TableOptions
from coreg_dask.store.addresses import is_url

File = str | os.PathLike[str]
_COLUMN = "column:"


def require_local(**inputs: object) -> None:
    """Refuse what is not a path, as an argument or for one of its views. The formats' libraries read from disk."""
    for argument, given in inputs.items():
        for file in given.values() if isinstance(given, Mapping) else [given]:
            if not isinstance(file, str | os.PathLike):
                raise InputError(
                    f"{argument} takes a path here, and got a {type(file).__name__}. Save it to a file, or use "
                    "Study.from_arrays for data in memory."
                )
            if isinstance(file, str) and is_url(file):
                raise InputError(
                    f"An input is given as a URL ({file.partition('://')[0]}://...). Inputs are read from disk, and "
                    "only the study may be a URL. Download the files or mount their bucket, and give their paths."
                )


def require_named(**views: object) -> None:
    for argument, given in views.items():
        if given is not None and not isinstance(given, Mapping):
            raise InputError(f"{argument} takes a name for each view, as in {argument}={{'name': path}}.")


def genotype_files(given: File | Iterable[File]) -> list[File]:
    files = [given] if isinstance(given, str | os.PathLike) else list(given)
    for file in files:
        require_local(genotypes=file)
    return files


def per_image_view(option: str, given: File | Mapping[str, File] | None, images: Mapping[str, File]) -> dict[str, Path]:
    """An option is one file for every image view, or a file for each view that it names."""
    if given is None:
        return {}
    files = given if isinstance(given, Mapping) else dict.fromkeys(images, given)
    if given and not images:
        raise InputError(f"{option} goes with `images`, and none were given.")
    if unknown := files.keys() - images.keys():
        raise InputError(f"{option} names the view {min(unknown)!r}. The image views are {', '.join(images)}.")
    return {name: Path(file).expanduser() for name, file in files.items()}


def image_reader(
    source: File, ids: Path | None, mask: Path | None, resample: bool, phenotypes: SubjectTable, options: TableOptions
) -> ImageReader:
    text = os.fspath(source)
    if ids is not None:
        subjects, paths = image_lists.from_list(ids, options), [Path(text).expanduser()]
    elif text.startswith(_COLUMN):
        subjects, paths = image_lists.from_column(phenotypes, text.removeprefix(_COLUMN))
    elif Path(text).expanduser().is_file():
        raise InputError(
            f"{text} is a single file. If it holds every subject's map, list their IDs in a file and give `image_ids`. "
            "Otherwise give a quoted pattern, such as 'maps/{id}_con.nii.gz'."
        )
    else:
        subjects, paths = image_lists.from_pattern(text)
    return ImageReader(subjects, paths, stacked=ids is not None, mask=mask, resample_mask=resample)
