"""Ingest: match subjects, read each view once onto scratch disk, decide what to keep, and write the study."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.ingestion import limits
from coreg_dask.ingestion.config import with_config
from coreg_dask.ingestion.controls import PHENOTYPES, Control, Controls
from coreg_dask.ingestion.copies import mark_copies, tables_of
from coreg_dask.ingestion.inputs import File, inputs_of, open_views
from coreg_dask.ingestion.matching import Matcher
from coreg_dask.ingestion.people import JoinedTables, People, StoredPeople, matched_by
from coreg_dask.store.addresses import Address, is_url, resolve
from coreg_dask.store.presence import left_out_table, who_stays
from coreg_dask.store.study import Study, open_study
from coreg_dask.store.writer import more_views, new_study, require_vacant, require_writable


def ingest(
    study: Address,
    phenotypes: File | Sequence[File] | None,
    *,
    images: Mapping[str, File] | None = None,
    genotypes: Mapping[str, File | Sequence[File]] | None = None,
    tables: Mapping[str, File | Sequence[File]] | None = None,
    add: bool = False,
    config: File | None = None,
    complete: bool = False,
    id_column: Control = None,
    match_by: Control = None,
    id_pattern: Control = None,
    match_ids: str | None = None,
    image_ids: File | Mapping[str, File] | None = None,
    mask: File | Mapping[str, File] | None = None,
    resample_mask: bool = False,
    space: str | Mapping[str, str] | None = None,
    orientation: str | Mapping[str, str] | None = None,
    sample: File | Mapping[str, File] | None = None,
    maf: float = 0.0,
    max_missing: float = 1.0,
    hard_calls: bool = False,
    where: Control = None,
    keep_columns: Control = None,
    drop_columns: Control = None,
    rename: Control = None,
    missing: Control = None,
    transpose: str | Sequence[str] | None = None,
    separator: Control = None,
    sheet: Control = None,
    header_row: Control = None,
    skip_rows: Control = None,
    decimal: Control = None,
    encoding: Control = None,
    memory: int | str = "256MB",
    threads: int | None = None,
    scratch: File | None = None,
    progress: bool = True,
) -> Study:
    """Make a study from files, and return it. It holds the phenotypes' subjects who have a view, in their order.

    The options for IDs and tables hold for every input that they fit. To give one to a single input, start it with the
    name of the view or file, as in `where="smri:eventname=baseline"`, or use a dict: `where={"smri": "visit=1"}`.

    Parameters
    ----------
    study : path or URL
        The new store, or with `add` an existing one.
    phenotypes : path, list of paths or None
        Tables with a row for each subject, or .fam, .psam, .sample or .eigenvec files. Several are joined by ID.
        None goes with `add`, or with a `config` that names them.
    images : dict, optional
        For each view, a pattern such as "maps/{id}_con.nii.gz", "column:NAME" for a phenotype column of paths, or one
        4D file.
    genotypes : dict, optional
        For each view, a file, a pattern such as "chr{chr}.pgen", or a list of them.
    tables : dict, optional
        For each view, a table of numbers with a row for each subject, or a list of tables to join by ID.
    add : bool
        Add the views to a stored study, which keeps its subjects and phenotypes.
    config : path, optional
        A TOML file that sets these options by name. Its paths start from its folder, and the study keeps its text.
    complete : bool
        Keep only the subjects who have every view.
    id_column : str, list or dict, optional
        The column that holds a table's IDs.
    match_by : str, list or dict, optional
        The phenotype column that holds an input's IDs, as in "snps:genetic_id".
    id_pattern : str, list or dict, optional
        What an input adds to the IDs, as in "mrna:{id}-01".
    match_ids : {"loose", "exact"}, optional
        "loose" ignores leading zeros, a "sub-" prefix, punctuation, accents and letter case. "exact" takes IDs that
        only resemble each other for other people's.
    image_ids : path or dict, optional
        The subjects of a 4D file, one on each line.
    mask : path, "none" or dict, optional
        The points to keep. Without one, those that vary, are missing in at most 1% of subjects and, where the maps
        show it, lie in the brain. "none" does not look for the brain.
    resample_mask : bool
        Accept a mask on another grid of the same space.
    space : {"mni", "other"} or dict, optional
        The space of volumes. By default, their header and their grid tell.
    orientation : {"radiological", "neurological"} or dict, optional
        For files that do not record left and right: whether the first axis runs from right to left, or left to right.
    sample : path or dict, optional
        One .sample, .fam or .psam file that lists the subjects of all of a view's genotype files.
    maf, max_missing : float
        Drop variants with a lower minor allele frequency, or a higher share of missing calls.
    hard_calls : bool
        Read the calls of files that hold dosages too.
    where : str, list or dict, optional
        Conditions that a table's rows must meet, such as "eventname=baseline" or "age>=60 and sex=F".
    keep_columns, drop_columns : str, list or dict, optional
        The columns to read or to leave out, by name or by a pattern such as "*_thickness".
    rename : str, list or dict, optional
        Other names for columns, each as "OLD=NEW".
    missing : str, number, list or dict, optional
        Further codes for a missing value: "-999" for whole tables, or "COLUMN=-1" for a column or a pattern of them.
    transpose : str or list, optional
        The views or files that have a column for each subject.
    separator, sheet, decimal, encoding : str, list or dict, optional
        A table's separator, its sheet in a workbook, its decimal mark and its encoding.
    header_row, skip_rows : int, str, list or dict, optional
        The line of a table's header, from 1, or 0 if it has none; and lines to pass over, such as 2 or "2-5".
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
    arguments, configs = with_config(dict(locals()), ingest)
    _Ingest(resolve(study), arguments).run(configs)
    return open_study(study)


class _Ingest:
    """Making it opens the inputs, and finds every mistake that can be found before subjects are matched."""

    def __init__(self, address: str, arguments: Mapping[str, Any]) -> None:
        self._address, self._arguments = address, arguments
        self._budget = limits.budget(arguments["memory"], arguments["threads"])
        if arguments["add"] and (arguments[PHENOTYPES] or arguments["complete"]):
            raise InputError("With `add`, a study keeps its subjects and phenotypes. See `replace_phenotypes`.")
        if not arguments["add"] and isinstance(arguments[PHENOTYPES], list | None) and not arguments[PHENOTYPES]:
            raise InputError("Give `phenotypes` for a new study, or `add=True` to add views to a stored one.")
        inputs = inputs_of(arguments)
        self._stored = open_study(address) if arguments["add"] else None
        if self._stored:
            names = {of.group.lower() for group in inputs.values() for of in group}
            for name in (name for name in self._stored.meta if name.lower() in names):
                raise InputError(f"The study has a view {name!r} already, and views never change. Choose another name.")
        else:
            require_vacant(address)
        require_writable(address)
        self._controls = Controls(arguments, [of for group in inputs.values() for of in group])
        self._people: People = (
            StoredPeople(self._stored)
            if self._stored
            else JoinedTables(inputs[PHENOTYPES], self._controls, arguments["match_ids"])
        )
        self._views = open_views(arguments, inputs, self._controls, self._people)
        self._notes: list[str] = []

    def run(self, configs: list[str]) -> None:
        listed, strangers = self._match()
        stays, reasons = who_stays(listed, listed, complete=self._arguments["complete"])
        people, listed = np.flatnonzero(stays), listed[stays]
        limits.check_subjects(len(people))
        samples = self._people.phenotypes(people).set_axis(listed.index)
        with ExitStack() as files:
            present = self._read(people, listed, files)
            stored = tables_of(self._stored) if self._stored else []
            mark_copies([table for view in self._views for table in view.tables], stored, samples)
            stays, more_reasons = who_stays(listed, present, complete=self._arguments["complete"])
            if self._stored:
                target = more_views(self._address, self._stored._digest(), [view.name for view in self._views])
                if strangers:
                    self._notes.append(f"{len(strangers):,} people of the added views are not in the study.")
            else:
                left_out = dict.fromkeys(strangers, "not in the phenotype table") | reasons | more_reasons
                order = sorted(left_out, key=lambda subject: subject not in reasons and subject not in more_reasons)
                table = left_out_table({subject: left_out[subject] for subject in order})
                target = new_study(self._address, samples[stays], table, self._people.notes)
            with target as writer:
                for view in self._views:
                    kept = (present[view.name] & stays)[listed[view.name]]
                    view.write(writer, kept.to_numpy(), self._arguments["progress"])
                writer.notes += [note for view in self._views for note in view.notes()] + self._notes
                writer.configs += configs

    def _match(self) -> tuple[pd.DataFrame, list[str]]:
        """Return who of the people is in which view's files, and the IDs in those files that are nobody's."""
        files = [file for view in self._views for file in view.files]
        columns = [self._controls.value("match_by", file.input) for file in files]
        self._controls.require_used()
        matcher = Matcher([self._people.subjects, *(file.subjects for file in files)], self._arguments["match_ids"])
        strangers: list[str] = []
        last = None
        for at, (file, column) in enumerate(zip(files, columns, strict=True)):
            if last == (last := (file.subjects.ids, file.subjects.families, column)):  # as one file per chromosome
                file.rows = files[at - 1].rows
                continue
            file.rows, keys = matcher.rows(matched_by(self._people, column), file.subjects), matcher.keys(file.subjects)
            strangers += [keys[row] for row in np.setdiff1d(np.arange(len(keys)), file.rows).tolist()]
        self._notes += matcher.notes
        names = self._people.subjects.ids if self._stored else matcher.keys(self._people.subjects)
        listed = pd.DataFrame({view.name: view.listed() for view in self._views}, pd.Index(names, name="subject"))
        return listed, list(dict.fromkeys(strangers))

    def _read(self, people: np.ndarray, listed: pd.DataFrame, files: ExitStack) -> pd.DataFrame:
        """Read every view onto scratch disk, and return who has most of which."""
        own = {view.name: listed[view.name].to_numpy() for view in self._views}
        streams = {
            view.name: view.prepare(people[own[view.name]], listed.index[own[view.name]], self._budget)
            for view in self._views
        }
        folder, present = _scratch_folder(self._address, self._arguments["scratch"]), listed.copy()
        limits.check_room(streams, listed.sum().to_dict(), folder)
        for view in self._views:
            file = files.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            has_most = view.read(file, self._arguments["progress"])
            present.loc[own[view.name], view.name] = has_most
            if lacking := int((~has_most).sum()):
                self._notes.append(f"{lacking:,} subjects lack most of view {view.name}, and count as not having it.")
        return present


def _scratch_folder(address: str, given: File | None) -> Path:
    """Beside the study by default, as the system's temporary folder is often small or held in memory."""
    if given is None:
        folders = [Path(tempfile.gettempdir())] if is_url(address) else Path(address).parents
        return next(folder for folder in folders if folder.exists())
    if not Path(given).expanduser().is_dir():
        raise InputError(f"The scratch folder {given} does not exist.")
    return Path(given).expanduser()
