"""Takes a run to its end. The client does it, or for a detached run a worker or a process of its own."""

import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any

import cloudpickle

from coreg_dask.analysis.execution import Execution
from coreg_dask.analysis.pipeline import begin, take_steps
from coreg_dask.cluster.clients import ClusterChoice
from coreg_dask.collector import collect_less_often
from coreg_dask.errors import StoreError
from coreg_dask.runs.outputs import Update
from coreg_dask.runs.request import Request
from coreg_dask.runs.result import Overview, Result
from coreg_dask.runs.several import Several
from coreg_dask.runs.side_by_side import side_by_side
from coreg_dask.runs.storage import load_one
from coreg_dask.steps.classes import Classification
from coreg_dask.store.run import RunStore
from coreg_dask.store.run_owner import Owner, identify
from coreg_dask.store.study import Study, open_study


def drive(
    request: Request | Several, owner: Owner, study: Study, client: Any, progress: bool, store: RunStore
) -> Result | Overview:
    executions: list[Execution] = []

    def take(one: Request, own: Owner) -> Result:
        executions.append(execution := Execution(client, study, progress=progress and one is request, owner=own))
        return _drive_one(one, own, study, execution, store if one is request else RunStore(one.store, write=True))

    try:
        if isinstance(request, Request):
            return take(request, owner)
        results = side_by_side(request.parts, take, owner, sum(client.nthreads().values()), progress)
    finally:
        for execution in executions:
            execution.release()
    classes = Classification.of({name: each.tuning for name, each in results.items()}) if request.classes else None
    owner.report(stage="outputs", done=0, total=1)
    overview = Overview(results=results, folders=request.folders, classes=classes)
    Update(request.folder, store, overview).apply(owner)
    return overview


def _drive_one(request: Request, owner: Owner, study: Study, execution: Execution, store: RunStore) -> Result:
    """Until the very end the store changes only in its checkpoints, so whatever it held before stays whole."""
    earlier = load_one(store)
    context = begin(
        request.choices, study, store.table("samples"), execution, earlier=earlier.setup if earlier else None
    )
    records = take_steps(context, request.rule, request.regions, earlier)
    # The software that is named is that which made the refits.
    versions = (
        earlier.versions if earlier and records["stability"] is earlier.stability else request.manifest()["versions"]
    )
    result = Result(study=request.study, versions=versions, left_out=store.table("left_out"), **records)
    owner.report(stage="outputs", done=0, total=1)
    Update(request.folder, store, result).apply(owner, earlier)
    return result


def drive_queued(request: Request | Several, token: str, client: Any = None, **embedded: Any) -> None:
    """What goes wrong is recorded in the run's status, since no one is there to be told."""
    with Owner(request.store, token, restarts=client is not None) as owner:
        study = open_study(request.study["address"]).select(**request.study["selection"])
        if (study := study.as_it_was(request.study["fingerprint"])).fingerprint != request.study["fingerprint"]:
            raise StoreError(f"The study at {study.address} was replaced after the run was submitted.")
        store = RunStore(request.store, write=True)
        edited = store.metas()  # before the run was submitted
        study.meta |= {view: edited[view] for view in edited.keys() & study.meta.keys()}
        with ClusterChoice(client, **embedded).connect() as connected:
            drive(request, owner, study, connected, False, store)


def start_process(call: Callable[[], None]) -> dict[str, Any]:
    """Make a call in a process that outlives this one, and return the fields of a `Status` that name it."""
    with tempfile.TemporaryFile() as file:
        pickle.dump(sys.path, file)  # A user's own model or rule must be found there too.
        cloudpickle.dump(call, file)
        file.seek(0)
        command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
        process = subprocess.Popen(command, stdin=file, stdout=nowhere, stderr=nowhere, start_new_session=True)
    identity = identify(process.pid)
    threading.Thread(target=process.wait, daemon=True).start()
    return identity


if __name__ == "__main__":
    collect_less_often()
    sys.path += pickle.load(sys.stdin.buffer)
    pickle.load(sys.stdin.buffer)()
