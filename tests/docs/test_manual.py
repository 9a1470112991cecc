"""Runs the manual's examples, and holds its reference to the product.

A page's blocks run in order, in a folder of their own. `python` blocks share their names. Of an `sh` block, only the
`coreg-dask` commands run, so installing and testing do not. After a line `<!-- not run -->`, a block is only parsed.
A page that mentions the demo starts with a finished one.
"""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import coreg_dask as cd
from coreg_dask.cli import main
from tests.report.reading import demo_folder

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *(f"docs/{name}.md" for name in ("tutorial", "results", "reference", "method"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(python|sh|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_examples(text, name):
    names = {}
    for block in BLOCK.finditer(text):
        unrun, language, code = block.groups()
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


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, tmp_path_factory, monkeypatch):
    text = (ROOT / page).read_text(encoding="utf-8")
    if re.search("coreg-dask demo|coreg-demo", text):
        shutil.copytree(demo_folder(tmp_path_factory), tmp_path / "coreg-demo")
    monkeypatch.chdir(tmp_path)
    run_examples(text, str(ROOT / page))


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
