"""Taking a recorded run to its end. The client does it, or for a detached run a worker or a process of its own."""

import json
import sys
from typing import Any

from coreg_dask.analysis.execution import Execution
from coreg_dask.analysis.result import Result
from coreg_dask.analysis.settings import Settings
from coreg_dask.analysis.steps import Steps
from coreg_dask.cluster.clients import Place
from coreg_dask.errors import StoreError
from coreg_dask.runs.folder import store_of
from coreg_dask.runs.outputs import write_outputs
from coreg_dask.store.run import RunStore
from coreg_dask.store.run_owner import Owner
from coreg_dask.store.study import Study, open_study


def conduct(folder: str, store: RunStore, owner: Owner, study: Study, client: Any, progress: bool) -> Result:
    settings = Settings.from_dict(store.manifest["settings"])
    cohort = settings.cohort(store.table("samples"))
    execution = Execution(client, study, cohort.keep, progress=progress, store=store, owner=owner)
    try:
        result = Result(Steps(settings, cohort, study.meta, execution), store)
    finally:
        execution.release()
    owner.report(stage="outputs", done=0, total=1)
    owner.check()
    write_outputs(folder, store, result)
    owner.report(state="done", done=1)
    return result


def conduct_queued(folder: str, token: str, client: Any = None, **embedded: Any) -> None:
    """What goes wrong is recorded in the run's status, since no one is there to be told."""
    with Owner(store_of(folder), token, restarts=client is not None) as owner:
        store = RunStore(store_of(folder), write=True)
        study = open_study(store.manifest["study"]["address"])
        if study.fingerprint != store.manifest["study"]["fingerprint"]:
            raise StoreError(f"The study at {study.address} was replaced after the run was submitted.")
        with Place(client, **embedded).connect() as connected:
            conduct(folder, store, owner, study, connected, progress=False)


if __name__ == "__main__":
    conduct_queued(**json.loads(sys.argv[1]))
