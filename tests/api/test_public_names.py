"""What an editor, `help` and a reader of messages see of the package."""

import ast
import inspect
import re
from collections import Counter
from pathlib import Path

import jedi
import pytest
from click.testing import CliRunner

import coreg_dask as cd
from coreg_dask.cli import main
from coreg_dask.settings import OPTIONS, marked

PACKAGE = Path(cd.__file__).parent
CALLS = [name for name in cd.__all__ if inspect.isfunction(getattr(cd, name))]


def test_an_editor_completes_every_name_and_its_options():
    def completions(line):
        script = jedi.Script(f"import coreg_dask as cd\n{line}", project=jedi.Project(PACKAGE.parent))
        return {each.name for each in script.complete()}

    assert set(cd.__all__) <= completions("cd.")
    assert "outcome=" in completions("cd.stability(model, study, out")
    assert "frequency" in completions("cd.run(study, 'results').stability.")
    assert (PACKAGE / "py.typed").exists()


@pytest.mark.parametrize("name", [*CALLS, "MTCoReg", "CoReg", "SparseCCA", "RidgeCCA"])
def test_every_parameter_is_typed_and_described(name):
    call = getattr(cd, name)
    parameters, text = inspect.signature(call).parameters, inspect.getdoc(call)
    section = re.search(r"Parameters\n-+\n(.*?)\n\n(Returns|Attributes)\n-+", text, re.DOTALL)[1]
    entries = re.findall(r"^(\w[\w, ]*?)(?: : .*)?\n    \S", section, re.MULTILINE)
    assert sorted(each for entry in entries for each in entry.split(", ")) == sorted(parameters)
    assert all(each.annotation is not each.empty and each.kind != each.VAR_KEYWORD for each in parameters.values())
    if name in CALLS and name != "simulate":  # Its three sizes may be given by position.
        assert all(each.kind == each.KEYWORD_ONLY for each in parameters.values() if each.default is not each.empty)


def test_run_and_submit_take_every_setting_at_its_declared_default():
    run, submit = (inspect.signature(call).parameters for call in (cd.run, cd.submit))
    assert {name: run[name].default for name in OPTIONS} == {
        name: None if name in marked("of_model") else option.default for name, option in OPTIONS.items()
    }
    assert [each for name, each in run.items() if name != "progress"] == list(submit.values())


def test_no_message_outside_the_command_line_names_a_flag():
    flags = {flag for command in main.commands.values() for each in command.params for flag in each.opts}
    flags = re.compile("|".join(rf"{flag}\b" for flag in flags if flag.startswith("--")) + r"|coreg-dask (info|cancel)")
    sources = [path for path in PACKAGE.rglob("*.py") if "cli" not in path.relative_to(PACKAGE).parts]
    texts = (
        node.value for path in sources for node in ast.walk(ast.parse(path.read_text())) if type(node) is ast.Constant
    )
    assert [text for text in texts if isinstance(text, str) and flags.search(text) and "PLINK" not in text] == []


def test_the_command_line_names_its_own_flags_and_commands(tmp_path):
    assert "Make a study with coreg-dask ingest." in CliRunner().invoke(main, ["info", str(tmp_path / "absent")]).output
    with pytest.raises(cd.StoreError, match="Make a study with `ingest`"):
        cd.open_study(tmp_path / "absent")
    (tmp_path / "p.csv").write_text("id,y\na,1\n")
    words = ["ingest", f"{tmp_path}/s", "--phenotypes", f"{tmp_path}/p.csv", "--table", f"t={tmp_path}/p.csv"]
    assert "--missing -9 --missing 99" in CliRunner().invoke(main, [*words, "--missing", "-9 99"]).output


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
