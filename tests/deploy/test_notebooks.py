from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.service.harness import PATIENCE

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("first_analysis", ["<progress", "refits: 101 of 101", "<table", "stable"]),
        ("remote_cluster", ["<b>Run in", "done", "<table", "stable"]),
    ],
)
def test_a_notebook_runs_without_complaint(name, shown, tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, timeout=PATIENCE, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if "Warning: " in output.get("text", "")] == []
    html = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert [text for text in shown if text not in html] == []
