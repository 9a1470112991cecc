"""From the arguments of `ingest` to a reader for each view."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

from coreg_dask.errors import InputError
from coreg_dask.ingestion.controls import PHENOTYPES, Controls, Input
from coreg_dask.ingestion.filters import UNMASKED_IMAGES, Filter
from coreg_dask.ingestion.people import People
from coreg_dask.ingestion.views import IncomingView, ViewFile
from coreg_dask.readers import image_lists
from coreg_dask.readers.block import ViewReader
from coreg_dask.readers.genotypes import genotype_readers
from coreg_dask.readers.images import ImageOptions, ImageReader
from coreg_dask.readers.table_views import TableReader
from coreg_dask.store.addresses import is_url
from coreg_dask.store.meta import check_view_names

File = str | os.PathLike[str]
PATH_COLUMN = "column:"
NO_MASK = "none"
_KINDS = "images", "genotypes", "tables"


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


def listed_files(argument: str, given: File | Iterable[File]) -> list[str]:
    files = list(given) if isinstance(given, Sequence | Iterator | Set) and not isinstance(given, str) else [given]
    for file in files:
        require_local(**{argument: file})
    if not files:
        raise InputError(f"`{argument}` lists no file.")
    return [os.fspath(cast(File, file)) for file in files]


def inputs_of(arguments: Mapping[str, Any]) -> dict[str, list[Input]]:
    """The files of the phenotypes, and those of each kind of view."""
    require_named(**{kind: arguments[kind] for kind in _KINDS})
    views = {kind: arguments[kind] or {} for kind in _KINDS}
    check_view_names([name for named in views.values() for name in named])
    optional = {name: arguments[name] for name in ("image_ids", "mask", "sample") if arguments[name] is not None}
    require_local(images=views["images"], **optional)
    groups = {PHENOTYPES: {PHENOTYPES: arguments[PHENOTYPES]} if not arguments["add"] else {}} | views
    return {
        kind: [Input(name, file) for name, given in named.items() for file in listed_files(kind, given)]
        for kind, named in groups.items()
    }


def open_views(
    arguments: Mapping[str, Any], inputs: Mapping[str, list[Input]], controls: Controls, people: People
) -> list[IncomingView]:
    def file(of: Input, reader: ViewReader) -> ViewFile:
        return ViewFile(of, reader, controls.subjects(of, reader.subjects))

    masks, lists, spaces, sides = (
        _per_view(arguments, option, "images") for option in ("mask", "image_ids", "space", "orientation")
    )
    views = []
    for of in inputs["images"]:
        given = masks.get(of.group)
        mask = None if given in (None, NO_MASK) else Path(given or "").expanduser()
        options = ImageOptions(mask, arguments["resample_mask"], spaces.get(of.group), sides.get(of.group))
        files = [file(of, _image_reader(of, lists.get(of.group), options, people, controls))]
        rule, phrase = (Filter(), f"the mask {mask.name}") if mask else (UNMASKED_IMAGES, None)
        views.append(IncomingView(of.group, files, rule, mask=phrase, find_brain=given is None))
    rule, samples = _variant_filter(arguments), _per_view(arguments, "sample", "genotypes")
    for name, group in groupby(inputs["genotypes"], attrgetter("group")):
        patterns, sample = list(group), Path(samples[name]).expanduser() if name in samples else None
        readers = genotype_readers([of.file for of in patterns], hard_calls=arguments["hard_calls"], sample=sample)
        views.append(IncomingView(name, [file(patterns[at], reader) for at, reader in readers], rule))
    for name, group in groupby(inputs["tables"], attrgetter("group")):
        files = [file(of, TableReader(controls.table(of), people.columns)) for of in group]
        views.append(IncomingView(name, files, Filter()))
    return views


def _per_view(arguments: Mapping[str, Any], option: str, kind: str) -> Mapping[str, Any]:
    """An option is one value for every view of a kind, or a value for each view that it names."""
    given, views = arguments[option], arguments[kind] or {}
    if given and not views:
        raise InputError(f"`{option}` goes with `{kind}`, and none were given.")
    named = given if isinstance(given, Mapping) else {} if given is None else dict.fromkeys(views, given)
    if unknown := named.keys() - views.keys():
        noun = kind.removesuffix("s")
        raise InputError(f"`{option}` names the view {min(unknown)!r}. The {noun} views are {', '.join(views)}.")
    return named


def _variant_filter(arguments: Mapping[str, Any]) -> Filter:
    maf, max_missing = arguments["maf"], arguments["max_missing"]
    if not 0 <= maf <= 0.5:
        raise InputError(f"`maf` is a frequency between 0 and 0.5, such as 0.01; got {maf:g}.")
    if not 0 <= max_missing <= 1:
        raise InputError(f"`max_missing` is a share between 0 and 1, such as 0.05; got {max_missing:g}.")
    rule = Filter(max_missing, maf)
    if rule != Filter() and not arguments["genotypes"]:
        raise InputError("`maf` and `max_missing` go with `genotypes`, and none were given.")
    return rule


def _image_reader(
    of: Input, ids: File | None, options: ImageOptions, people: People, controls: Controls
) -> ImageReader:
    if ids is not None:
        subjects = image_lists.from_list(Path(ids).expanduser(), controls.list_options(of))
        paths = [Path(of.file).expanduser()]
    elif of.file.startswith(PATH_COLUMN):
        column = of.file.removeprefix(PATH_COLUMN)
        origin = f"column {column} of the phenotypes"
        subjects, paths = image_lists.from_column(people.subjects, *people.cells(column), origin)
    elif Path(of.file).expanduser().is_file():
        raise InputError(
            f"{of.file} is a single file. If it holds every subject's map, list their IDs in a file and give "
            "`image_ids`. Otherwise give a quoted pattern, such as 'maps/{id}_con.nii.gz'."
        )
    else:
        subjects, paths = image_lists.from_pattern(of.file)
    return ImageReader(subjects, paths, options, stacked=ids is not None)
