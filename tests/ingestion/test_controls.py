"""The controls for tables, and the refusals that lead to them."""

import re
import shlex
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import coreg_dask as cd
from coreg_dask.cli import main
from coreg_dask.errors import InputError
from coreg_dask.readers.conditions import Condition

PEOPLE = "id,y\nS01,1\nS02,2\nS03,3\n"
VIEW = "id,u,v\nS03,0.5,6\nS01,1.5,4\nS02,3.5,9\n"
VALUES = [[1.5, 4], [3.5, 9], [0.5, 6]]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(**files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text, encoding="utf-8")

    return write


def command(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.mark.parametrize(
    ("people", "view"),
    [
        ("id,visit,y\nS01,bl,1\nS02,bl,2\nS03,bl,3\nS01,m6,7\nS02,m6,8\n", VIEW),
        (PEOPLE, "gene,S02,S03,S01\nu,3.5,0.5,1.5\nv,9,6,4\n"),
        ("id,y\n101,1\n102,2\n103,3\n", "gene,102,103,101\nu,3.5,0.5,1.5\nv,9,6,4\n"),
        ("id,y,code\na,1,S01\nb,2,S02\nc,3,S03\nd,4,none\ne,5,none\n", VIEW),
        (PEOPLE, "lab,who,u,v\n7,S03,0.5,6\n9,S01,1.5,4\n8,S02,3.5,9\n".replace("lab", "batch")),
        (PEOPLE, VIEW.replace(",0.5", "_T1,0.5").replace(",1.5", "_T1,1.5").replace(",3.5", "_T1,3.5")),
        (PEOPLE, VIEW.replace("S0", "sub-S-")),
        (PEOPLE, "id,u,v,date,who\nS03,0.5,6,May,\nS01,1.5,4,May,me\nS02,3.5,9,June,you\n"),
        (PEOPLE, "id,u,k,v,k\nS03,0.5,1,6,1\nS01,1.5,1,4,1\nS02,3.5,1,9,1\n"),
        (PEOPLE + "Who,What\n", VIEW.replace("S03", "Who,Left side,Right side\nS03")),
        (PEOPLE, VIEW + "Exported in May\n"),
        ("0 S01 rose\n0 S02 lily\n0 S03 rose\n", VIEW),
        ("S01,rose\nS02,lily\nS03,rose\n", VIEW),
    ],
)
def test_a_refusal_names_the_control_with_which_the_second_try_succeeds(write, people, view):
    write(p_csv=people, v_csv=view)
    line = "ingest s.zarr -q --phenotypes p.csv --table v=v.csv"
    refusal = command(line).stderr
    flags = re.findall(r"--[a-z-]+ (?:'[^']+'|[\w:=.]*\w)", refusal.split("or give")[0].split("If it has one")[0])
    flags = ["--transpose v"] if "102, 103" in refusal and "--transpose v" in refusal else flags
    second = command(" ".join([line, *(flag for flag in flags if "exact" not in flag)]))
    assert flags and second.exit_code == 0, refusal + second.stderr
    assert cd.open_study("s.zarr").views["v"].values.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "controls"),
    [
        (VIEW.replace(",", ":"), {"separator": "v::"}),
        ('a 5" disk,x,y\nsent,by,post\n' + VIEW, {"header_row": {"v.csv": 3}}),
        (VIEW.replace("S01", 'odd " line\n1,2\nS01'), {"skip_rows": "v:3-4"}),
        (VIEW.split("\n", 1)[1], {"header_row": "v:0", "rename": ["column_2=u", "column_3=v"]}),
        ('id,u,"a, b",v\nS03,0.5,x,6\nS01,1.5,x,4\nS02,3.5,x,9\n', {"drop_columns": "a, b"}),
        ("id,u,w1,w2,v\nS03,0.5,x,1,6\nS01,1.5,x,1,4\nS02,3.5,x,1,9\n", {"keep_columns": {"v": ["U", "v*"]}}),
        ("id,qc,u,v\nS03,2,0.5,6\nS01,3,1.5,4\nS01,1,7,7\nS02,2.5,3.5,9\n", {"where": "qc>=2"}),
        ("S02,S03,S01,gene\n3.5,0.5,1.5,u\n9,6,4,v\n12.5,6.5,5.5,Total\n", {"transpose": "v"}),
        ("no,gene,S02,S03,S01\n1,u,3.5,0.5,1.5\n2,v,9,6,4\n", {"transpose": "v.csv", "id_column": "v:gene"}),
    ],
)
def test_each_control_gives_the_clean_table(make, write, text, controls):
    write(p_csv=PEOPLE, v_csv=text)
    view = make("p.csv", tables={"v": "v.csv"}, **controls).views["v"]
    assert (view["feature"].values.tolist(), view.values.tolist()) == (["u", "v"], VALUES)


@pytest.mark.parametrize(
    ("controls", "message"),
    [
        ({"where": "vist=1"}, "no column 'vist'"),
        ({"where": "y=1 and u=2"}, "No one table has all"),
        ({"where": "y"}, "not a condition"),
        ({"where": "y>7"}, "No row of p.csv meets"),
        ({"keep_columns": "v:y"}, "no column 'y' in v.csv"),
        ({"drop_columns": "w*"}, r"no column 'w\*'"),
        ({"missing": "z=-1"}, "no column 'z'"),
        ({"missing": "vv:-1"}, "names the input 'vv'"),
        ({"transpose": "w"}, "names the input 'w'"),
        ({"match_by": "v:code"}, "no column 'code'"),
        ({"match_by": "p.csv:y"}, "`match_by` does not apply to p.csv"),
        ({"separator": "--"}, "one character"),
        ({"skip_rows": "0"}, "from 1"),
        ({"header_row": "v:9"}, "nothing on line 9"),
        ({"id_pattern": "S*"}, "where the ID is"),
        ({"decimal": [".", ","]}, "takes one value"),
    ],
)
def test_a_control_that_does_nothing_is_refused(make, write, controls, message):
    write(p_csv=PEOPLE, v_csv=VIEW)
    with pytest.raises(InputError, match=message):
        make("p.csv", tables={"v": "v.csv"}, **controls)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(("text", "line"), [(VIEW.replace("1.5,", ""), 3), (VIEW[:-3], 4)])
def test_a_short_row_is_never_padded(make, write, separator, text, line):
    write(p_csv=PEOPLE, v_csv=text.replace(",", separator))
    for phenotypes, view in (("p.csv", "v.csv"), ("v.csv", "p.csv")):
        with pytest.raises(InputError, match=f"v.csv, line {line} has 2 cells where 3"):
            make(phenotypes, tables={"v": view})


def test_missing_codes_hold_where_they_are_declared_and_are_counted(make, write):
    write(p_csv="id,y,z\nS01,-1,-1\nS02,-1.0,2\nS03,no,5\n", v_csv=VIEW.replace("1.5", "-1").replace("6", "no"))
    study = make("p.csv", tables={"v": "v.csv"}, missing={"y": [-1, "no"], "v": "no"})
    np.testing.assert_array_equal(study.samples, [[np.nan, -1], [np.nan, 2], [np.nan, 5]])
    np.testing.assert_array_equal(study.views["v"], [[-1, 4], [3.5, 9], [0.5, np.nan]])
    assert {"p.csv: -1 means missing, as declared: 2 in y.", "v.csv: no means missing, as declared: 1 in v."} < {
        *study.notes
    }


def test_phenotype_files_are_joined_by_id(write):
    write(p_txt="FID IID y sex\nf S01 1 F\nf S02 2 NA\n", v_csv=VIEW, q_csv="id,sex,age\nS02,M,40\nS01,F,30\n")
    write(g_eigenvec="g S03 0.3\nf S01 0.1\n", r_csv="id,y\nS01,5\n")
    files = ["p.txt", "q.csv", "g.eigenvec"]
    study = cd.ingest("s.zarr", files, tables={"v": "v.csv"}, progress=False)
    assert study.samples.astype(object).fillna("-").to_dict("split")["data"] == [
        ["f", 1, "F", 30, 0.1],
        ["f", 2, "M", 40, "-"],
        ["g", "-", "-", "-", 0.3],
    ]
    with pytest.raises(InputError, match=r"column 'y', with different values.*rename='r.csv:y=y_2'"):
        cd.replace_phenotypes("s.zarr", ["p.txt", "r.csv"])
    assert list(cd.replace_phenotypes("s.zarr", ["p.txt", "r.csv"], rename="r.csv:y=z").samples)[1:] == [
        "y",
        "sex",
        "z",
    ]


def test_a_second_file_does_not_bring_back_those_who_fail_a_condition(write):
    write(p_csv=PEOPLE, q_csv="id,sex\nS01,F\nS02,M\nS03,F\n", v_csv=VIEW)
    for number, files in enumerate((["p.csv", "q.csv"], ["q.csv", "p.csv"])):
        study = cd.ingest(f"s{number}", files, tables={"v": "v.csv"}, where="sex=F", progress=False)
        assert study.samples["y"].to_dict() == {"S01": 1, "S03": 3}


def test_files_of_other_subjects_with_the_same_columns_are_stacked(write):
    write(p_csv="id,y\nS01,1\nS02,2\n", q_csv="id,y\nS03,3\n", v_csv=VIEW)
    study = cd.ingest("s.zarr", ["p.csv", "q.csv"], tables={"v": "v.csv"}, progress=False)
    assert study.samples["y"].to_dict() == {"S01": 1, "S02": 2, "S03": 3}


def test_tables_of_one_view_are_joined_by_id(make, write):
    write(p_csv=PEOPLE, v_csv=VIEW, w_csv="who,u\nS02/,8\nS01/,7\n")
    view = make("p.csv", tables={"v": ["v.csv", "w.csv"]}).views["v"]
    assert view["feature"].values.tolist() == ["v.csv:u", "v", "w.csv:u"]
    np.testing.assert_array_equal(view, np.c_[VALUES, [7, 8, np.nan]])


@pytest.fixture
def frames(tmp_path):
    rng = np.random.default_rng(0)
    ids = pd.Index(rng.choice(10**6, 40, replace=False), name="id")
    people = pd.DataFrame({"y": rng.normal(size=40), "sex": rng.choice(["F", "M"], 40)}, ids)
    return people, *(pd.DataFrame(rng.normal(size=(40, 3)), ids, list("abc")) for _ in "12")


def features(make, folder, people, *views, **controls):
    for name, frame in zip("puv", (people, *views), strict=False):
        frame.to_csv(folder / f"{name}.csv")
    study = make(folder / "p.csv", tables={name: folder / f"{name}.csv" for name in "uv"[: len(views)]}, **controls)
    return ["".join(meta.features.index) for meta in study.meta.values()], " ".join(study.notes)


def test_what_is_no_measurement_is_no_feature(make, tmp_path, frames):
    people, view, _ = frames
    extra = {
        "number": view.index,
        "scan_id": view["a"].rank(),
        "X": np.arange(500, 540),
        "score": (100 + 15 * people["y"]).round(2).mask(view["b"] > 1),
        "male": (people["sex"] == "M") + 1,
        "sex": people["sex"],
    }
    names, notes = features(make, tmp_path, people, view.assign(**extra))
    assert names == ["abc"] and all(name in notes for name in extra)
    names, notes = features(make, tmp_path, people, view.assign(**extra), keep_columns=["u:a", "u:score"])
    assert names == ["ascore"] and "though a copy of a phenotype: score" in notes


@pytest.mark.parametrize("limit", [1000, 2])
def test_a_column_that_two_views_share_is_in_neither(make, tmp_path, frames, monkeypatch, limit):
    monkeypatch.setattr("coreg_dask.ingestion.copies._ALL_PAIRS_UP_TO", limit)
    people, first, second = frames
    size = first["a"] ** 2 * 1e6
    assert features(make, tmp_path, people, first.assign(eTIV=size), second.assign(etiv=size / 1000)[::-1])[0] == [
        "abc",
        "abc",
    ]


def test_columns_that_share_an_outlier_or_a_rare_value_are_no_copies(make, tmp_path, frames):
    people, first, second = frames
    first.iloc[0], second.iloc[0] = -99999, -99999
    rare = (np.arange(40) == 3).astype(int)
    assert features(make, tmp_path, people, first.assign(d=rare), second.assign(e=rare))[0] == ["abcd", "abce"]


def test_one_file_as_phenotypes_and_as_a_view_needs_its_features_named(make, tmp_path, frames):
    with pytest.raises(InputError, match="keep_columns='u:PATTERN'"):
        features(make, tmp_path, frames[1], frames[1])
    assert features(make, tmp_path, frames[1], frames[1], keep_columns="u:b")[0] == ["b"]


def test_tables_pasted_out_of_step_are_refused(make, write):
    write(p_csv=PEOPLE, v_csv="lh,u,rh,v\nS01,1,S01,2\nS02,3,S03,5\nS03,2,S02,4\n")
    with pytest.raises(InputError, match="line 3, column 'rh' holds 'S03'"):
        make("p.csv", tables={"v": "v.csv"})


@pytest.mark.parametrize(
    ("ours", "theirs", "loose"),
    [
        ("NDAR_INV0A{}", "sub-NDARINV0A{}", True),
        ("10{}-2", "X10{}.2", True),
        ("002_S_029{}", "sub-002S029{}", True),
        ("10_0{}", "sub-100{}", True),
        ("Zürich{}", "Zurich{}", True),
        ("{}00000", "{}e+05", True),
        ("TCGA-A{}", "TCGA-A{}-01", False),
        ("5000{}", "Pitt_005000{}", False),
        ("Zürich1{}", "ZÃ¼rich1{}", False),
        ("{}23456789012", "{}.23457E+11", False),
        ("{}-3", "{}-Mar", False),
    ],
)
def test_ids_that_a_tool_changed_never_cost_subjects_in_silence(make, write, ours, theirs, loose):
    def table(pattern):
        return "id,x\nfirst,0.5\nsecond,9\n" + "".join(f"{pattern.format(n)},{n * n % 5}\n" for n in (1, 2, 3))

    write(p_csv=table(ours).replace("0.5", "7"), v_csv=table(theirs).replace("id,x", "id,z"))
    with pytest.raises(InputError, match=re.escape(theirs.format(1))):
        make("p.csv", tables={"v": "v.csv"})
    assert len(make("p.csv", tables={"v": "v.csv"}, match_ids="loose").samples) == (5 if loose else 2)
    assert len(make("p.csv", tables={"v": "v.csv"}, match_ids="exact").samples) == 2


def test_other_people_who_are_left_over_are_no_pairs(make, write):
    write(p_csv=PEOPLE + "S4,1\nA7,2\n", v_csv=VIEW + "S40,1,2\nB7,2,2\n")
    assert len(make("p.csv", tables={"v": "v.csv"}).left_out) == 4


def test_decomposed_accents_and_a_spreadsheets_decimals_are_the_same_ids(make, write):
    book = openpyxl.Workbook()
    for row in [["id", "code"], [101.001, 1.234], [101.01, "a"], ["Liège", "b"]]:
        book.create_sheet("two").append(row) if "two" not in book else book["two"].append(row)
    book.active.append(["id", "other"])
    book.save("p.xlsx")
    write(v_csv=unicodedata.normalize("NFD", "id,x\n101.001,5\n101.01,2\nLiège,7\n"))
    study = make("p.xlsx", tables={"v": "v.csv"}, sheet="p.xlsx:two")
    assert study.samples["code"].to_dict() == {"101.001": "1.234", "101.01": "a", "Liège": "b"}


def test_plinks_categories_and_column_types_are_used(make, write):
    write(v_csv=VIEW, a_psam="# made by hand\n#IID DX\nS01 AD\nS02 NONE\nS03 None\n")
    write(a_sample="ID_1 ID_2 missing SITE y\n0 0 0 D C\nf S01 0 3 3\nf S02 0 0 1\nf S03 0 NA 2\n")
    assert make("a.psam", tables={"v": "v.csv"}).samples["DX"].fillna("-").tolist() == ["AD", "-", "None"]
    phenotypes = make("a.sample", tables={"v": "v.csv"}).phenotypes()
    assert (phenotypes["SITE"].fillna("-").tolist(), phenotypes["y"].tolist()) == (["3", "0", "-"], [3, 1, 2])
    write(a_sample="ID_1 ID_2 missing\nf S01 0\nf S02 0\n")
    with pytest.raises(InputError, match="line 2 is not the line of column types"):
        make("a.sample", tables={"v": "v.csv"})


@pytest.mark.parametrize(
    ("text", "message"),
    [("tabels = 1", "Did you mean tables"), ("maf = '1%'", "maf cannot be"), ("a = = 1", "not TOML"), ("", "Give")],
)
def test_a_bad_config_is_refused(write, text, message):
    write(c_toml=text)
    with pytest.raises(InputError, match=message):
        cd.ingest("s.zarr", None, config="c.toml")


def test_a_config_and_the_command_share_the_options(write):
    write(p_csv=PEOPLE, v_csv=VIEW, c_toml="phenotypes = 'p.csv'\nwhere = 'y<3'\n")
    assert "Give it once" in command("ingest s.zarr --config c.toml --table v=v.csv --where y=1").stderr
    assert "Study of 2 subjects" in command("ingest s.zarr --config c.toml --table v=v.csv").stdout
    assert command("info s.zarr --config").stdout == "phenotypes = 'p.csv'\nwhere = 'y<3'\n"


COMPARISONS = st.tuples(st.sampled_from("ab"), st.sampled_from(["==", "!=", "<", "<=", ">", ">="]), st.integers(-1, 2))


@given(st.lists(st.lists(COMPARISONS, min_size=1, max_size=2), min_size=1, max_size=3))
def test_conditions_agree_with_pandas(alternatives):
    frame = pd.DataFrame(np.random.default_rng(0).integers(-1, 3, (30, 2)), columns=list("ab"))
    text = " or ".join(" and ".join(f"{name} {sign} {value}" for name, sign, value in part) for part in alternatives)
    found = Condition(text).holds(lambda name: (frame[name].astype(str).tolist(), float))
    np.testing.assert_array_equal(found, frame.eval(text))
