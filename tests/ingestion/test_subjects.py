import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coreg_dask.errors import InputError
from coreg_dask.ingestion import replace_phenotypes
from coreg_dask.ingestion.matching import Matcher
from coreg_dask.readers.block import Subjects
from coreg_dask.readers.image_lists import from_list
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.store.study import open_study


def matched(phenotypes, view, mode=None):
    """Each side is a string of IDs, or of FID:IID. Returns the view's row for each subject of the study."""

    def subjects(origin, text):
        parts = [word.rpartition(":") for word in text.split()]
        return Subjects(origin, [part[2] for part in parts], [part[0] for part in parts] if ":" in text else None)

    ours, theirs = subjects("people.csv", phenotypes), subjects("view.csv", view)
    matcher = Matcher([ours, theirs], mode)
    rows = matcher.rows(ours, theirs).tolist()
    return {key: row for key, row in zip(matcher.keys(ours), rows, strict=True) if row >= 0}


@given(st.data())
def test_everyone_is_matched_by_id(data):
    ids = st.lists(st.text("01a", min_size=1, max_size=3), unique=True).flatmap(
        lambda some: st.permutations([*some, "z"])
    )
    people, view = data.draw(ids), data.draw(ids)
    expected = {subject: view.index(subject) for subject in people if subject in view}
    assert list(matched(" ".join(people), " ".join(view), "exact").items()) == list(expected.items())


@pytest.mark.parametrize(("ours", "theirs"), [("2003", "02003"), ("sub-07", "07"), ("7", "sub-007"), ("12.0", "12")])
def test_ids_spelled_differently_need_a_decision(ours, theirs):
    with pytest.raises(InputError, match=f"people.csv has '{ours}', and view.csv has '{theirs}'.*match_ids='loose'"):
        matched(f"{ours} 55", f"55 {theirs}")
    assert matched(f"{ours} 55", f"55 {theirs}", "loose") == {ours: 1, "55": 0}
    assert matched(f"{ours} 55", f"55 {theirs}", "exact") == {"55": 0}


@pytest.mark.parametrize(
    ("phenotypes", "view", "expected"),
    [
        ("01 1 000", "000 1 01", {"01": 2, "1": 1, "000": 0}),
        ("f:a g:b", "0:b 0:a", {"a": 1, "b": 0}),
        ("f:1 g:1 g:2", "g:1 f:1 h:2", {"f_1": 1, "g_1": 0}),
        ("f:1 g:1", "g_1 f_1", {"f_1": 1, "g_1": 0}),
        ("f:a g:b", "g_b f_a", {"a": 1, "b": 0}),
        ("a b", "b_b 0_a", {"a": 1, "b": 0}),
        ("g_1 2", "f:1 g:1 g:2", {"g_1": 1, "2": 2}),
    ],
)
def test_families_part_subjects_whose_iid_repeats(phenotypes, view, expected):
    assert matched(phenotypes, view) == expected


@pytest.mark.parametrize(
    ("phenotypes", "view", "message"),
    [
        ("a b a", "a b", "'a' appears more than once in people.csv"),
        ("a b", "f:a f:a", "'a' appears more than once in view.csv"),
        ("1 2", "f:1 g:1", "no IDs in common.*'f_1'"),
        ("a b", "x y", "no IDs in common.*'a', 'b'.*'x', 'y'"),
        ("7", "07 007", "more than once in view.csv"),
    ],
)
def test_ids_that_cannot_be_matched(phenotypes, view, message):
    with pytest.raises(InputError, match=message):
        matched(phenotypes, view, "loose")


def test_a_total_row_does_not_touch_the_columns(make, tmp_path):
    (tmp_path / "people.csv").write_text("Subject ID,age\n,years\nb,40\na,30\nMean,about 35\n")
    (tmp_path / "genes.csv").write_text("gene1,sample_id\n0.5,a\n1.5,b\n1,Mean\n")
    study = make(tmp_path / "people.csv", tables={"genes": tmp_path / "genes.csv"})
    assert study.samples["age"].to_dict() == {"b": 40.0, "a": 30.0}
    assert study.views["genes"].values.tolist() == [[1.5], [0.5]]
    assert "people.csv: line 2 has no ID, and was passed over." in study.notes
    assert "genes.csv: line 4 is a row of 'Mean', and was passed over." in study.notes


def test_a_guessed_id_column_is_named(make, tmp_path):
    (tmp_path / "people.csv").write_text("code,age\na,30\nb,40\n")
    (tmp_path / "genes.csv").write_text("id,subject,x\n1,b,0.5\n2,a,1.5\n")
    study = make(tmp_path / "people.csv", tables={"genes": tmp_path / "genes.csv"})
    assert study.views["genes"].sel(feature="x").values.tolist() == [1.5, 0.5]
    assert study.notes == [
        "genes.csv: the IDs were taken from column 'subject'.",
        "genes.csv: left out as row numbers: id.",
        "people.csv: the IDs were taken from column 'code'.",
    ]


@pytest.mark.parametrize("encoding", [None, "utf-8"])
@pytest.mark.parametrize("top", ["", "\ufeff", "id\n", "sep=,\nid\n", "Scans of May\n\nSubject\n", "# in order\n"])
def test_a_list_of_ids(tmp_path, top, encoding):
    (tmp_path / "ids.txt").write_text(f"{top}001\r\n02003 \n\nA17\n", encoding="utf-8")
    assert from_list(tmp_path / "ids.txt", TableOptions(encoding=encoding)).ids == ["001", "02003", "A17"]


def test_phenotypes_are_replaced_without_the_views(make, volumes, tmp_path):
    study = make(list("abcd"), images={"v": tmp_path / "maps/{id}.nii.gz"})
    (tmp_path / "study0.zarr/views/v/values/c/0/0").unlink()
    new = tmp_path / "new.csv"
    new.write_text("id,wrat\nd,4\na,1\nq,9\nb,2\n")
    replaced = replace_phenotypes(study.address, new)
    assert replaced.samples.columns.tolist() == ["wrat"]
    np.testing.assert_array_equal(replaced.samples["wrat"], [1, 2, np.nan, 4])
    assert replaced.fingerprint == study.fingerprint
    assert "lack 1 of the study's subjects" in replaced.describe()
    new.write_text("id,wrat\nq,9\n")
    with pytest.raises(InputError, match="no IDs in common"):
        replace_phenotypes(study.address, new)
    assert open_study(study.address).samples.equals(replaced.samples)


def test_a_list_of_ids_that_hold_a_space(tmp_path):
    (tmp_path / "ids.txt").write_text("Subject 01\nSubject 02\n")
    assert from_list(tmp_path / "ids.txt", TableOptions()).ids == ["Subject 01", "Subject 02"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": "maps/{id}.nii"}, "images takes a name for each view"),
        ({"images": {"v": ["a.nii", "b.nii"]}}, "images takes a path .* list"),
        ({"images": {"v": "all.nii"}, "image_ids": ["a", "b"]}, "image_ids takes a path .* list"),
        ({"images": {"v": "{id}.nii"}, "mask": np.ones(3)}, "mask takes a path .* ndarray"),
        ({"tables": {"t": np.ones((2, 2))}}, "tables takes a path .*Study.from_arrays"),
    ],
)
def test_what_is_not_a_path_is_named(make, arguments, message):
    with pytest.raises(InputError, match=message):
        make(["a", "b"], **arguments)
