"""Reading a report and its folder as a test needs to, and running the command."""

import fcntl
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.parts, self._open = [], {}, []
        self.feed((Path(folder) / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag in ("body", "section", "pre"):
            self._open.append(dict(attributes).get("id", tag))

    def handle_endtag(self, tag):
        if tag in ("body", "section", "pre"):
            self._open.pop()

    def handle_data(self, data):
        for name in self._open:
            self.parts[name] = self.parts.get(name, "") + data

    def __getitem__(self, name):
        """The text of the body, or of the section with this ID."""
        return self.parts[name]


def files(folder):
    """The content of every output but the run's store."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and "run.zarr" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def figures(folder):
    return {path.stem for path in Path(folder).glob("figures/*.svg")}


def svg_texts(path):
    return [node.text for node in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def coreg(*arguments, cwd=None):
    command = [sys.executable, "-m", "coreg_dask", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)


def demo_folder(tmp_path_factory):
    """A finished demo, made once for all the tests that read one, in whichever process they run."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with (shared / "demo.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (shared / "coreg-demo/results/report.html").exists():
            done = coreg("demo", cwd=shared)
            assert done.returncode == 0, done.stderr
    return shared / "coreg-demo"
