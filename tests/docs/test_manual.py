"""Runs the examples of today's manual and of the released one, and holds the reference to the product.

A page's blocks run in order, in a copy of a folder that holds what a reader is taken to have: see `readers_folder`.
`python` blocks share their names. Of an `sh` block only the `coreg-dask` commands run, so installing and testing do
not. After a line `<!-- not run -->`, a block is only parsed.
"""

import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import pytest
import xarray
from click.testing import CliRunner

import coreg_dask as cd
from coreg_dask.cli import main
from tests.docs.readers_folder import fill
from tests.report.reading import demo_folder

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(python|sh|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {path.stem: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
for released in Path(__file__).parent.glob("released_*.txt"):
    parts = re.split(r"^# page (.*)$", released.read_text(encoding="utf-8"), flags=re.MULTILINE)
    PAGES |= {f"{released.stem}-{page}": text for page, text in zip(parts[1::2], parts[2::2], strict=True)}


def run_examples(text, name, names=None):
    names = names or {}
    for block in BLOCK.finditer(text):
        unrun, language, code = block.groups()
        if not unrun and re.search(r'ingest study.zarr|(ingest|save)\("study.zarr"', code):
            with suppress(FileNotFoundError):
                shutil.rmtree("study.zarr")
        if language == "python":
            compiled = compile("\n" * text.count("\n", 0, block.start(3)) + code, name, "exec")
            if not unrun:
                exec(compiled, names)
            continue
        for words in (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines()):
            if words and Path(words[0]).name == "coreg-dask":
                if unrun:
                    main.commands[words[1]].make_context(words[1], words[2:])
                else:
                    done = CliRunner().invoke(main, words[1:], catch_exceptions=False)
                    assert done.exit_code == 0, f"{shlex.join(words)}\n{done.output}"


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    return folder, fill(folder)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if BLOCK.search(text)])
def test_the_examples_run(page, reader, client, tmp_path, tmp_path_factory, monkeypatch):
    (folder, data), text = reader, PAGES[page].replace("tls://host:8786", client.scheduler.address)
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    if "coreg-demo" in text:
        shutil.copytree(demo_folder(tmp_path_factory), tmp_path / "coreg-demo")
    monkeypatch.chdir(tmp_path)
    known = {"cd": cd, "np": np, "xarray": xarray, "client": client, "model": cd.MTCoReg(gamma=0.5, lam=0.2)}
    run_examples(text, page, known | data.views | {"table": data.samples, "study": cd.open_study("study.zarr")})


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nx = 0\n```\n\n```python\n1 / x\n```", ZeroDivisionError),
        ("```sh\npip install .\ncoreg-dask \\\n  status absent  # a comment\n```", AssertionError),
        ("<!-- not run -->\n```sh\ncoreg-dask report results --treshold 1\n```", click.NoSuchOption),
    ],
)
def test_a_broken_example_is_caught(text, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error):
        run_examples(text, "page")


def test_the_reference_names_every_command_option_and_call():
    text = "".join((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in ("reference", "inputs"))
    parameters = [each for command in main.commands.values() for each in command.params]
    options = [each.opts[0] for each in parameters if isinstance(each, click.Option)]
    assert [name for name in (*main.commands, *options, *cd.__all__) if not re.search(rf"{name}\b", text)] == []
