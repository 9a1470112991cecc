import re
import shutil

import pytest

from tests.report.reading import coreg, files

pytestmark = pytest.mark.slow


def test_the_demo_finds_what_it_planted_and_can_be_run_again(demo, tmp_path):
    demo = shutil.copytree(demo, tmp_path / "demo")  # Other processes read the original.
    before = files(demo / "results")
    again = coreg("demo", "-o", demo)
    assert again.returncode == 0, again.stderr
    changed = {name for name, content in files(demo / "results").items() ^ before.items()}
    assert changed == {"private.tsv"}  # It names the study's folder.
    counts = re.findall(r"(\d+) found by (?:the loci|a t-test).* with (\d+) false", again.stdout)
    blobs, _, loci, by_t_test = ((int(found), int(false)) for found, false in counts)
    assert blobs[0] >= 7 and loci[0] >= 2 * by_t_test[0] > 0 and blobs[1] + loci[1] <= 1
    assert again.stdout.strip().endswith(str(demo / "results" / "report.html"))


def test_the_demo_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "ABOUT.txt").write_text("mine")
    refused = coreg("demo", "-o", tmp_path)
    assert refused.returncode == 1 and "is in use" in refused.stderr
    assert files(tmp_path) == {"ABOUT.txt": b"mine"}
