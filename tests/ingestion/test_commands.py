import shlex

import pytest
from click.testing import CliRunner

from coreg_dask.cli import main
from coreg_dask.store.study import open_study

INGEST = "ingest s.zarr --phenotypes people.csv --images 'voxels=maps/{id}.nii.gz' --table genes=genes.csv"


@pytest.fixture
def command(tmp_path, volumes, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "people.csv").write_text("Code;age\na;30,5\nb;41\nc;-99\ne;50\n")
    (tmp_path / "genes.csv").write_text("code,g1,g2\nc,1,2\nb,3,4\na,5,6\n")
    return lambda line: CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def test_ingest_info_and_replace_phenotypes(command):
    made = command(f"{INGEST} --id-column code --missing -99")
    assert "Reading voxels" in made.stderr
    assert "voxels: 120 voxels on a 4 x 5 x 6 grid" in made.stdout
    assert "age (number, 1 missing)" in made.stdout
    assert command("info s.zarr").stdout == made.stdout
    assert command("info s.zarr --left-out").stdout.splitlines()[1:] == [
        "e\tnot in view voxels or genes",
        "d\tnot in the phenotype table",
    ]
    assert "g1 (number), g2 (number)" in command("replace-phenotypes s.zarr genes.csv").stdout
    assert "already exists" in command(INGEST).stderr


def test_a_study_at_a_url(command, tmp_path):
    url = f"memory://{tmp_path.name}/s.zarr"
    assert "Study of 3 subjects" in command(INGEST.replace("s.zarr", url)).stdout
    assert open_study(url).views["genes"].values.tolist() == [[5, 6], [3, 4], [1, 2]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{INGEST} --id-column cod", "Did you mean 'Code'"),
        (f"{INGEST} --id-column age", "no IDs in common"),
        (f"{INGEST} --mask nowhere.nii", "nowhere.nii does not exist"),
        (f"{INGEST} --mask other=maps/a.nii.gz", "The image views are voxels"),
        (f"{INGEST} --genotypes snps=nowhere", "nowhere matches no file"),
        (f"{INGEST} --genotypes snps.bed", "--genotypes NAME=snps.bed"),
        (f"{INGEST} --images voxels=column:age", "same name"),
        (f"{INGEST} --table ../up=genes.csv", "cannot name a view"),
        (f"{INGEST} --images 'more=none/{{id}}.nii'", "No image matches"),
        (f"{INGEST} --genotypes snps=memory://bucket/g.bed", "Inputs are read from disk"),
        (f"{INGEST} --maf 5", "between 0 and 0.5"),
        (f"{INGEST} --memory 512", "with its unit"),
        (f"{INGEST} --encoding klingon", "not a known encoding"),
        ("ingest s.zarr --phenotypes people.csv", "at least one view"),
        ("ingest s.zarr --phenotypes nobody.csv --table g=genes.csv", "nobody.csv does not exist"),
        (INGEST.replace("s.zarr", "genes.csv/s.zarr --scratch ."), "Cannot write"),
        ("info s.zarr", "does not exist"),
        ("info maps", "is not a study"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(command, tmp_path, line, message):
    result = command(line)
    assert result.exit_code != 0
    assert message in result.stderr
    assert not list(tmp_path.glob("s.zarr*"))
