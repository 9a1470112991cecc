import csv
import gzip

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Budget
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.table_views import TableReader
from coreg_dask.readers.tables import find_column, read_table

CLEAN = "id,age,site\n000,31.5,York\n02003,NA,Leeds\n17,1040.25,York\n"
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "aligned": "   id    age\tsite\n  000   31.5 York\n02003     NA Leeds \n   17 1040.25 York",
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", "\N{NO-BREAK SPACE}\n"),
    "blank rows": "\n,,\n" + CLEAN.replace("York\n", "York\n\n,,\n"),
    "title": "Cohort of 2024,,\nExported,by R\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# one, two, three, four\n" + CLEAN + "# end\n",
    "fenced": f"```csv\n{CLEAN}```\n",
    "total": CLEAN + "Total,1071.75,\n",
    "full width": CLEAN.replace("31.5", "\uff13\uff11\uff0e\uff15"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "header twice": CLEAN.replace("17,", "id,age,site\n17,"),
    "joined files": CLEAN.replace("17,", "\ufeffID,Age,Site\n17,"),
    "labels below the header": CLEAN.replace("000,", "ID,Age in years,Site\n000,"),
    "blank rows saved by R": CLEAN + "NA,NA,NA\nNA,NA,NA\n",
    "quoted": '"id","age","site"\n"000","31,5","York"\n"02003","","Leeds"\n"17","1.040,25","York"\n',
    "thousands": CLEAN.replace("1040.25", '"1,040.25"'),
    **{f"missing as {word}": CLEAN.replace("NA", word) for word in ["", ".", "n/a", "NaN", "#N/A", "-", "None", "?"]},
}


def write(folder, text, name="table.txt"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def phenotypes(path, **options):
    table = SubjectTable(path, TableOptions(**options), require_id=True)
    return table.phenotypes(np.arange(len(table.subjects.ids))).set_axis(table.subjects.ids)


def view(path, **options):
    table = SubjectTable(path, TableOptions(**options))
    blocks = list(TableReader(table).stream(np.arange(len(table.subjects.ids)), Budget(10**6, 1)).blocks)
    return blocks[0].features["feature"].tolist(), np.hstack([block.values for block in blocks]).T


def assert_is_the_clean_table(frame):
    assert frame.index.tolist() == ["000", "02003", "17"]
    assert frame.columns.tolist() == ["age", "site"]
    np.testing.assert_array_equal(frame["age"].to_numpy(), [31.5, np.nan, 1040.25], strict=True)
    assert frame["site"].tolist() == ["York", "Leeds", "York"]


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way):
    assert_is_the_clean_table(phenotypes(write(tmp_path, SAVED[way])))


def test_compressed_and_other_encodings(tmp_path):
    assert_is_the_clean_table(phenotypes(write(tmp_path, gzip.compress(CLEAN.encode()), "t[1].csv.gz")))
    path = write(tmp_path, CLEAN.encode("utf-16"))
    assert_is_the_clean_table(phenotypes(path, encoding="utf-16"))
    with pytest.raises(InputError, match=r"table.txt is not UTF-8.*`encoding="):
        phenotypes(path)


def test_excel(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported in May"])
    for row in [["column", "meaning"], ["id", "the subject"], *([name, "unused"] for name in "abcdefgh")]:
        (book["codebook"] if "codebook" in book else book.create_sheet("codebook")).append(row)
    sheet = book.create_sheet("data")
    rows = [["Cohort"], [], ["id", "age", "site"], ["000", 31.5, "York"], ["02003", "#N/A", "Leeds "]]
    for row in [*rows, [17, 1040.25, "York"]]:
        sheet.append([None, *row])
    book.save(tmp_path / "table.xlsx")
    assert_is_the_clean_table(phenotypes(tmp_path / "table.xlsx"))


def test_a_spreadsheets_numbers_are_never_in_doubt(tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", "x"], ["a", 1.234], ["b", "0,5"]]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    assert phenotypes(tmp_path / "table.xlsx", decimal=",")["x"].tolist() == [1.234, 0.5]


@given(
    st.lists(
        st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3), min_size=1, max_size=5
    ),
    st.sampled_from([",", ";", "\t", " ", "|"]),
    st.sampled_from([".", ","]),
)
def test_numbers_come_back_exactly(tmp_path_factory, rows, delimiter, mark):
    path = tmp_path_factory.mktemp("numbers") / "table.txt"
    with path.open("w", newline="") as file:
        cells = [[f"s{n}", *(repr(value).replace(".", mark) for value in row)] for n, row in enumerate(rows)]
        csv.writer(file, delimiter=delimiter).writerows([["who", "a", "b", "c"], *cells])
    assert view(path, decimal=mark)[1].tolist() == rows
    assert phenotypes(path, decimal=mark).to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["07", "7", "12"], [7.0, 7.0, 12.0]),
        (["01", "02", "2.5"], [1.0, 2.0, 2.5]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
        (["1_3", "13"], ["1_3", "13"]),
        (["1,5", "2,25", "tbd"], ["1.5", "2.25", "tbd"]),
        (["none", "SSRI"], ["none", "SSRI"]),
        (["inf", "sup"], ["inf", "sup"]),
        (["+", "-"], ["+", "-"]),
        (["-9", "\N{MINUS SIGN}1 200,5"], [-9.0, -1200.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
    ],
)
def test_columns_are_numbers_or_labels(tmp_path, cells, expected):
    text = "id;x\n" + "".join(f"s{n};{cell}\n" for n, cell in enumerate(cells))
    assert phenotypes(write(tmp_path, text))["x"].tolist() == expected


@pytest.mark.parametrize("read", [phenotypes, view])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,x\na,"1,234"\nb,7\n', r"line 2, column 'x': '1,234' may hold a decimal mark.*`decimal="),
        ("id;x\na;0,5\nb;1.234\n", r"line 3, column 'x': '1.234' may hold a decimal mark"),
        ("id;x\na;900\nb;1.200\n", r"line 3, column 'x': '1.200' may hold a decimal mark"),
        ("id\tx\na\t0,5\nb\t0.5\nc\t1.200\n", r"line 4, column 'x': '1.200' may hold a decimal mark"),
        ("f1 s1 0.5\nf2 s2 0.7\n", "seems to have no header"),
        ("id,x\na,1\nb,-Inf\n", r"line 3, column 'x': '-Inf' is infinite"),
        ("id,x\na,1\nb,2,5\nc,3\n", "line 3 has 3 cells where 2"),
        ("FID IID x y\na a 1 2\nb b 3\nc c 1 2\n", "line 3 has 3 cells where 4"),
        ('id,x\na,"1\nb,2\n', "line 2 .*quotes"),
        ("id,x,x\na,1,2\n", "more than one column 'x'"),
        ("f1 s1 0.5 2\nf2 s2 0.7 1\n", "seems to have no header"),
        ("id,x\n", "no rows of data"),
        ("", "no rows of data"),
    ],
)
def test_doubt_is_refused_with_its_place(tmp_path, read, text, message):
    with pytest.raises(InputError, match=f"table.txt.*{message}"):
        read(write(tmp_path, text))


def test_options_settle_doubt(tmp_path):
    path = write(tmp_path, 'id,x\na,"1,234"\nb,-999.0\nc,refused\n')
    np.testing.assert_array_equal(view(path, decimal=".", missing=["-999", "refused"])[1].T, [[1234, np.nan, np.nan]])
    assert phenotypes(path, decimal=",", missing=["refused"])["x"].tolist()[:2] == [1.234, -999]


def test_a_stated_mark_does_not_overrule_a_file_that_proves_the_other(tmp_path):
    path = write(tmp_path, "id,x\na,1.234\nb,0.5\n")
    assert view(path, decimal=",")[1].tolist() == phenotypes(path, decimal=",").to_numpy().tolist() == [[1.234], [0.5]]


def test_a_word_in_a_view_is_named(tmp_path):
    with pytest.raises(InputError, match="line 3, column 'y': '1_0' is not a number"):
        view(write(tmp_path, "id,x,y\na,1,2\nb,3,1_0\n"))


@pytest.mark.parametrize(
    "text",
    [
        '"x" "y"\n"a" 1 2\n"b" 3 4\n',
        ",x,y\na,1,2\nb,3,4\n",
        ",id,x,y\n0,a,1,2\n1,b,3,4\n",
        "#FID IID x y\n7 a 1 2\n8 b 3 4",
    ],
)
def test_row_names_row_numbers_and_families_are_no_features(tmp_path, text):
    names, values = view(write(tmp_path, text))
    assert (names, values.tolist()) == (["x", "y"], [[1, 2], [3, 4]])


def test_minus_nine_is_missing_in_plink_tables_and_counted(tmp_path):
    table = SubjectTable(write(tmp_path, "FID IID y\n1 a -9\n1 b -9.0\n2 c -9.5\n2 d NA\n"), TableOptions())
    np.testing.assert_array_equal(table.phenotypes(np.arange(4))["y"], [np.nan, np.nan, -9.5, np.nan])
    assert table.notes == ["table.txt: -9 means missing, as in PLINK: 2 in y."]


def test_a_fam_keeps_scores_text_and_extra_columns(tmp_path):
    frame = phenotypes(write(tmp_path, "01 a 0 0 1 case 0\n01 b 0 0 0 -9 1\n1 c 0 0 2 control 2\n", "study.fam"))
    assert frame["PHENO1"].fillna("?").tolist() == ["case", "?", "control"]
    assert frame["FID"].tolist() == ["01", "01", "1"]
    assert frame["PHENO2"].tolist() == [0, 1, 2]
    np.testing.assert_array_equal(frame["SEX"], [1, np.nan, 2])


def test_a_table_without_a_header(tmp_path):
    frame = read_table(write(tmp_path, "# labels\r\n1 Precentral_L 2001\r\n\r\n2 Precentral_R 2002\r\n"), header=False)
    assert frame[1].to_dict() == {2: "Precentral_L", 4: "Precentral_R"}


def test_titles_and_trailing_separators_are_no_part_of_a_table_without_a_header(tmp_path):
    frame = read_table(write(tmp_path, "Genes of hg19\n\n1\t5\t9\tA\t\nX\t7\t8\tB\t\n"), header=False)
    assert frame.to_numpy().tolist() == [["1", "5", "9", "A"], ["X", "7", "8", "B"]]


def test_find_column():
    assert find_column(["Age", "age"], "age") == "age"
    assert find_column(["WRAT", "age"], "wrat") == "WRAT"
    with pytest.raises(InputError, match="Did you mean 'Age' or 'age'"):
        find_column(["Age", "age"], "AGE")
    with pytest.raises(InputError, match="Did you mean 'WRAT'"):
        find_column(["WRAT", "age"], "wart")


@pytest.mark.parametrize("read", [phenotypes, view])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",RID,x\n0,2,5\n1,1,6\n", "counts the rows. Give `id_column`"),
        ('"RID" "x"\n"1" 2 5\n"2" 1 6\n', "counts the rows"),
        ("Unnamed: 0,RID,x\n0,2,5\n1,1,6\n", "counts the rows"),
        ("id,x,y\n1,2,3,moved\n2,1,4,\n", "line 2 has 4 cells where 3"),
        ("id,x\na,1,5\nb,2,5\n", "line 2 has 3 cells where 2"),
        ("id,x,y\na,1,5\nid,y,x\nb,6,2\n", "line 3 starts a second table"),
    ],
)
def test_values_never_go_to_another_subject_or_column(tmp_path, read, text, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, text))


@pytest.mark.parametrize("heading", ["", "Unnamed: 0", "...1", "X", "index"])
def test_row_numbers_beside_a_stated_id_column_are_no_feature(tmp_path, heading):
    names, values = view(write(tmp_path, f"{heading},RID,x\n0,2,5\n1,1,6\n"), id_column="RID")
    assert (names, values.tolist()) == (["x"], [[5], [6]])


def test_row_names_that_may_be_row_numbers_are_noted(tmp_path):
    table = SubjectTable(write(tmp_path, "RID x\n1 7 5\n3 8 6\n"), TableOptions())
    assert table.subjects.ids == ["1", "3"]
    assert "one name short" in table.notes[0]
    assert "If it holds row numbers, give `id_column`" in table.notes[1]


@pytest.mark.parametrize("codes", ["-999,-888", "-999 -888"])
def test_a_list_of_missing_codes_is_not_taken_for_one_code(codes):
    with pytest.raises(InputError, match=r"missing=.'-999', '-888'."):
        TableOptions(missing=[codes])
