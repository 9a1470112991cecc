"""Ingest: match subjects, read each view once onto scratch disk, decide what to keep, and write the study."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.ingestion import limits
from coreg_dask.ingestion.filters import UNMASKED_IMAGES, Filter, Filtered, apply_filter
from coreg_dask.ingestion.inputs import File, genotype_files, image_reader, per_image_view, require_local, require_named
from coreg_dask.ingestion.matching import Match, match_subjects
from coreg_dask.ingestion.phenotypes import sample_table, table_options
from coreg_dask.ingestion.scratch import ScratchView
from coreg_dask.progress import progress_bar
from coreg_dask.readers.block import Budget, Stream, ViewReader
from coreg_dask.readers.genotypes import GenotypeReader
from coreg_dask.readers.missing import as_calls_if_whole, lacking_most, with_nan
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.store.addresses import Address, is_url, resolve
from coreg_dask.store.meta import ViewMeta, check_view_names
from coreg_dask.store.presence import left_out_table, who_stays
from coreg_dask.store.study import Study, open_study
from coreg_dask.store.writer import StudyWriter, new_study, require_vacant, require_writable

_SLABS_IN_BUDGET = 16


def ingest(
    study: Address,
    phenotypes: File,
    *,
    images: Mapping[str, File] | None = None,
    genotypes: Mapping[str, File | Sequence[File]] | None = None,
    tables: Mapping[str, File] | None = None,
    id_column: str | None = None,
    match_ids: str | None = None,
    complete: bool = False,
    image_ids: File | Mapping[str, File] | None = None,
    mask: File | Mapping[str, File] | None = None,
    resample_mask: bool = False,
    maf: float = 0.0,
    max_missing: float = 1.0,
    hard_calls: bool = False,
    missing: str | Iterable[object] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    memory: int | str = "256MB",
    threads: int | None = None,
    scratch: File | None = None,
    progress: bool = True,
) -> Study:
    """Make a study from files, and return it. It holds the phenotypes' subjects who have a view, in their order.

    Parameters
    ----------
    study : path or URL
        The new store.
    phenotypes : path
        A table with a row for each subject, or a .fam, .psam or .sample file.
    images : dict, optional
        For each view, a pattern such as "maps/{id}_con.nii.gz", "column:NAME" for a phenotype column of paths, or one
        4D file.
    genotypes : dict, optional
        For each view, a file, a pattern such as "chr{chr}.pgen", or a list of them.
    tables : dict, optional
        For each view, a numeric table with a row for each subject.
    id_column : str, optional
        The phenotypes' ID column, and that of any other table that has it.
    match_ids : {"loose", "exact"}, optional
        "loose" ignores leading zeros, a "sub-" prefix and letter case. "exact" takes such IDs for other people.
    complete : bool
        Keep only the subjects who have every view.
    image_ids : path or dict, optional
        The subjects of a 4D file, one on each line.
    mask : path or dict, optional
        The points to keep. Without one, those that vary and are missing in at most 1% of subjects are kept.
    resample_mask : bool
        Accept a mask on another grid of the same space.
    maf, max_missing : float
        Drop variants with a lower minor allele frequency, or a higher share of missing calls.
    hard_calls : bool
        Read the calls of files that hold dosages too.
    missing, decimal, encoding : optional
        Further codes for a missing value, the decimal mark, and the encoding of text tables.
    memory, threads : optional
        How much memory the values being read may take, and how many threads read them.
    scratch : path, optional
        The folder for temporary files. By default, the one that the study goes in.
    progress : bool
        Show progress bars.

    Returns
    -------
    Study
    """
    address, budget = resolve(study), limits.budget(memory, threads)
    require_named(images=images, genotypes=genotypes, tables=tables)
    images, genotypes, tables = images or {}, genotypes or {}, tables or {}
    check_view_names([*images, *genotypes, *tables])
    optional = {name: given for name, given in (("image_ids", image_ids), ("mask", mask)) if given is not None}
    require_local(phenotypes=phenotypes, images=images, tables=tables, **optional)
    genotype_lists = {name: genotype_files(given) for name, given in genotypes.items()}
    require_vacant(address)
    require_writable(address)
    masks, lists = per_image_view("`mask`", mask, images), per_image_view("`image_ids`", image_ids, images)
    filters = dict.fromkeys(genotypes, _variant_filter(maf, max_missing, bool(genotypes)))
    filters |= dict.fromkeys(images.keys() - masks.keys(), UNMASKED_IMAGES)

    options = table_options(id_column, missing, decimal, encoding)
    table = SubjectTable(phenotypes, options, require_id=True)
    readers: dict[str, ViewReader] = {}
    for name, source in images.items():
        readers[name] = image_reader(source, lists.get(name), masks.get(name), resample_mask, table, options)
    for name, files in genotype_lists.items():
        readers[name] = GenotypeReader(files, hard_calls=hard_calls)
    for name, file in tables.items():
        readers[name] = SubjectTable(file, options)

    listed = {name: reader.subjects for name, reader in readers.items()}
    match = match_subjects(table.subjects, listed, match_ids, complete=complete)
    limits.check_subjects(len(match.ids))
    rows = {name: found[found >= 0] for name, found in match.view_rows.items()}
    streams = {name: reader.stream(rows[name], budget) for name, reader in readers.items()}
    families = {name: np.array(each.families)[rows[name]] if each.families else None for name, each in listed.items()}
    folder = _scratch_folder(address, scratch)
    _build(address, table, match, streams, families, filters, budget, folder, complete, progress)
    return open_study(address)


def _variant_filter(maf: float, max_missing: float, has_genotypes: bool) -> Filter:
    if not 0 <= maf <= 0.5:
        raise InputError(f"`maf` is a frequency between 0 and 0.5, such as 0.01; got {maf:g}.")
    if not 0 <= max_missing <= 1:
        raise InputError(f"`max_missing` is a share between 0 and 1, such as 0.05; got {max_missing:g}.")
    rule = Filter(max_missing, maf)
    if rule != Filter() and not has_genotypes:
        raise InputError("`maf` and `max_missing` go with `genotypes`, and none were given.")
    return rule


def _scratch_folder(address: str, given: File | None) -> Path:
    """Beside the study by default, as the system's temporary folder is often small or held in memory."""
    if given is None:
        folders = [Path(tempfile.gettempdir())] if is_url(address) else Path(address).parents
        return next(folder for folder in folders if folder.exists())
    if not Path(given).expanduser().is_dir():
        raise InputError(f"The scratch folder {given} does not exist.")
    return Path(given).expanduser()


def _build(
    address: str,
    table: SubjectTable,
    match: Match,
    streams: Mapping[str, Stream],
    families: Mapping[str, np.ndarray | None],
    filters: Mapping[str, Filter],
    budget: Budget,
    scratch: Path,
    complete: bool,
    progress: bool,
) -> None:
    samples = sample_table(table, match.phenotype_rows, match.ids)
    listed = pd.DataFrame({name: rows >= 0 for name, rows in match.view_rows.items()}, samples.index)
    limits.check_room(streams, listed.sum().to_dict(), scratch)
    with ExitStack() as files:
        views, present = {}, listed.copy()
        for name, stream in streams.items():
            file = files.enter_context(tempfile.TemporaryFile(dir=scratch))
            views[name] = view = ScratchView(file, int(listed[name].sum()), budget.memory // _SLABS_IN_BUDGET)
            _read(name, stream, view, progress)
            present.loc[listed[name], name] = ~lacking_most(view.slabs, view.subjects)
        subjects, reasons = who_stays(listed, present, complete=complete)
        notes = [note for stream in streams.values() for note in stream.notes]
        for name in streams:
            if len(sparse := subjects[(listed[name] & ~present[name])[subjects]]):
                notes.append(f"{len(sparse):,} subjects lack most of view {name}, and count as not having it.")
        left_out = left_out_table(match.reasons | reasons)
        with new_study(address, samples.loc[subjects], left_out, notes, table.notes) as writer:
            for name, stream in streams.items():
                kept = (present[name] & samples.index.isin(subjects))[listed[name]]
                _write(writer, name, stream, views[name], kept, families[name], filters.get(name, Filter()), progress)


def _read(name: str, stream: Stream, view: ScratchView, progress: bool) -> None:
    """The bar counts features, or their equivalent where whole subjects come at a time."""
    values = 0
    with progress_bar(f"Reading {name}", cast(int, stream.width), show=progress) as advance:
        for block in stream.blocks:
            view.add(block)
            limits.check_width(name, view.width)
            advance((values + block.values.size) // view.subjects - values // view.subjects)
            values += block.values.size
    if not view.width:
        raise InputError(f"The files of view {name!r} hold no features.")


def _write(
    writer: StudyWriter,
    name: str,
    stream: Stream,
    view: ScratchView,
    kept: pd.Series,
    families: np.ndarray | None,
    rule: Filter,
    progress: bool,
) -> None:
    subjects = kept.to_numpy()

    def slabs() -> Iterator[np.ndarray]:
        return view.slabs() if subjects.all() else (slab[:, subjects] for slab in view.slabs())

    with progress_bar(f"Writing {name}", view.width, show=progress) as advance:
        filtered = apply_filter(name, slabs(), rule, genotypes=stream.kind == "genotypes")
        read = view.features()
        names = pd.Index(stream.names(read, filtered.kept), name="feature")
        features = read[filtered.kept].drop(columns="feature", errors="ignore").set_axis(names)
        meta = ViewMeta(stream.kind, len(features), features, stream.geometry, filtered.dropped)
        blocks, families = _kept_features(slabs(), filtered, advance), None if families is None else families[subjects]
        writer.add_view(name, meta, filtered.dtype, blocks, kept.index[subjects], families)


def _kept_features(
    slabs: Iterable[np.ndarray], filtered: Filtered, advance: Callable[[int], None]
) -> Iterator[np.ndarray]:
    start = 0
    for slab in slabs:
        kept = filtered.kept[start : start + len(slab)]
        values = slab if kept.all() else slab[kept]
        if values.dtype != filtered.dtype:
            values = as_calls_if_whole(values) if filtered.dtype == np.int8 else with_nan(values)
        yield values
        start += len(slab)
        advance(len(slab))
