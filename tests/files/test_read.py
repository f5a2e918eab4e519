"""Files as people save them give what the clean file gives, or a message that names the cause."""

import gzip
import io
import unicodedata
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from repro.core.errors import DataError
from repro.core.tables.numbers import parse_number
from repro.core.tables.table import ReadOptions
from repro.files.read import read_table
from repro.files.roles import Roles
from tests.files.reading import read_encoded

CLEAN = """\
id,length,count,colour,kind
001,5.1,1200,red,NA
002,-4.25,30,grün,NA
003,6.75,45000,red,007
004,7,7,grün,007
005,0.5,12,red,café
"""
FEATURES = [
    [5.1, 1200, 0, 1],
    [-4.25, 30, 1, 0],
    [6.75, 45000, 0, 1],
    [7, 7, 1, 0],
    [0.5, 12, 0, 1],
]
LABELS = ["NA", "NA", "007", "007", "café"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, label="kind", id="id", **roles):
        path = tmp_path / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_encoded(path, Roles(label, id, **roles))

    return read


def assert_clean(rows):
    np.testing.assert_array_equal(rows.raw, FEATURES)
    assert rows.y.tolist() == LABELS
    assert rows.ids.tolist() == ["001", "002", "003", "004", "005"]


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return stream.getvalue()


def frame():
    return pd.read_csv(io.StringIO(CLEAN), dtype={"id": str, "kind": str}, keep_default_na=False)


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces as separators": CLEAN.replace(",", "  "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("45000", "45.000"),
    "thousands spaces": EUROPEAN.replace("45000", "45\u202f000"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "money and percent": CLEAN.replace("1200", "$1200").replace("0.5", "50%"),
    "minus sign": CLEAN.replace("-", "−"),
    "accountants": CLEAN.replace("-4.25", "(4.25)"),
    "bom": CLEAN.encode("utf-8-sig"),
    "cp1252": EUROPEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "titles": "Survey, 2024;;;;\nkind;mixed\n\n" + EUROPEAN,
    "group names": ",size,,looks,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "blank lines": CLEAN.replace("\n003", "\n\n  \n003") + "\n\n",
    "underlined names": CLEAN.replace("kind\n", "kind\n,-,---,,\n"),
    "stray spaces": CLEAN.replace(",", " , "),
    "names in capitals": CLEAN.replace("id", "ID").replace("kind", "Kind"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped({"data/": "", "data/a.csv": CLEAN, "__MACOSX/data/._a.csv": "\0"}),
    "zipped workbook": zipped({"a.xlsx": saved(lambda f: frame().to_excel(f, index=False))}),
    "code fences": f"```csv\n{CLEAN}```\n",
    "an accent far down": ("Title" * 40_000 + "\n" + CLEAN).encode("cp1252"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAME)
def test_same_result(read, name):
    assert_clean(read(SAME[name]))


WARNED = {
    "row of totals": CLEAN + "Total,15.1,46249,,\n",
    "has no name": frame().to_csv(),
    "is empty": frame().assign(notes="").to_csv(index=False),
    "same in every row": frame().assign(notes="ok").to_csv(index=False),
    "only names the rows": frame().assign(ref=[f"A-{n}" for n in range(5)]).to_csv(index=False),
    "left out row 4, with every cell empty": CLEAN.replace("\n003", "\n,,,,\n003"),
    "left out row 7 and 1 more, with every cell empty": CLEAN + ",,,,\n" * 2,
}


@pytest.mark.parametrize("message", WARNED)
def test_what_is_left_out_is_reported(read, message):
    with pytest.warns(UserWarning, match=message):
        assert_clean(read(WARNED[message]))


REFUSED = {
    "row 5, column 'count': 'many' is not a number": "Title\n" + CLEAN.replace("45000", "many"),
    r"row 3: 4 cell\(s\) under 5 names": CLEAN.replace("30,grün", "30"),
    "row 7, column 'length': 'length' is not a number": CLEAN * 4,
    "row 6, column 'kind': the label is empty": CLEAN.replace("café", ""),
    "row 2, column 'length': '1e999' is not a finite": CLEAN.replace("5.1", "1e999"),
    "row 2, column 'length': 'ca. 5' is not a number": CLEAN.replace("5.1", "ca. 5"),
    "row 2, column 'length': '5_1' is not a number": CLEAN.replace("5.1", "5_1"),
    "row 2, column 'length': '5.1' is not a number": EUROPEAN.replace("5,1", "5.1"),
    "row 2, column 'x': '1.234' can be read in two ways": "id;x;kind\n1;1.234;a\n2;7;a\n3;8;b",
    "row 2, column 'x': '01/02/2024' .* --date-order dmy": "id,x,kind\n1,01/02/2024,a\n2,,a\n3,,b",
    "row 2: holds 'cm', 'n'.*units": CLEAN.replace("kind\n", "kind\n,cm,n,,\n"),
    "row 4: 6 cells under 5 names": CLEAN.replace("6.75", "6,75"),
    "row 4: a quote": CLEAN.replace("003", '"003'),
    "two columns named 'count'": CLEAN.replace("length", "count"),
    "no column named 'kind'; did you mean 'kinds'": CLEAN.replace("kind", "kinds"),
    "pass --no-header": "5.1,3.5,a\n4.9,3.0,b\n",
    "only one class": "id,x,kind\n1,1,a\n2,2,a\n",
    "every label .* is different": "id,x,kind\n1,1,a\n2,2,b\n",
    "is empty": "",
    "no rows of data": "id,x,kind\n",
    "row 1: JSON Lines needs one whole object": '[\n{"a": 1}\n]',
    "is not a CSV": b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8,
    "damaged": b"PK\x03\x04 and no more",
    "Python objects": saved(lambda f: np.savez(f, X=np.eye(2), y=np.array(["a", 1], object))),
    "row 2: expected a label and then index:value": "1 1:0.5\n2 1:x\n",
    "row 3: expected a label .* each index once": "# note\n1 1:0.5\n2 1:1 1:2\n1 2:1\n",
    "row 2: a quote .* not closed at its end": 'id,kind,note\n1,a,"big\n2,a,ok\n3,b,5" pipe\n',
    r"holds 2 files \('a.csv', 'b.csv'\)": zipped({"a.csv": CLEAN, "b.csv": CLEAN}),
    r"the shape \(3,\).* reshape": saved(lambda f: np.save(f, np.arange(3))),
    "row 2, column 'length': '1e200' is beyond": CLEAN.replace("5.1", "1e200"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusal_names_the_cause(read, message):
    with pytest.raises(DataError, match=message):
        read(REFUSED[message])


def test_a_matrix_alone_needs_labels(read):
    with pytest.raises(DataError, match=r"has no labels; write .* --labels FILE"):
        read(saved(lambda f: sparse.save_npz(f, sparse.eye_array(3))), None, None)


def test_options_settle_what_cannot_be_told(read):
    doubtful = "id;x;kind\n1;1.234;a\n2;7;a\n3;8;b"
    assert read(doubtful, options=ReadOptions(decimal=",")).raw[0, 0] == 1234
    assert read(doubtful, options=ReadOptions(decimal=".")).raw[0, 0] == 1.234

    russian = CLEAN.replace("grün", "green").replace("café", "кошка").encode("cp1251")
    assert "read as cp1252, and --encoding" in read(russian).description
    assert "read as utf-8" in read(CLEAN).description
    assert read(russian, options=ReadOptions(encoding="cp1251")).y[-1] == "кошка"

    assert_clean(read(CLEAN.partition("\n")[2], "5", "1", options=ReadOptions(header=False)))
    assert read(CLEAN, ignore=["length,colour"], categorical=["count"]).raw.sum() == 5


def test_whole_number_labels_are_integers_unless_that_would_merge_them(read):
    assert read("id,x,kind\n1,1,-1\n2,2,-1\n3,3,10").y.tolist() == [-1, -1, 10]
    assert read("id,x,kind\n1,1,7\n2,2,7\n3,3,007").y.tolist() == ["7", "7", "007"]
    with pytest.warns(UserWarning, match="'AA', 'Aa' count as different"):
        assert read("id,x,kind\n1,1,AA\n2,2,AA\n3,3,Aa").y.tolist() == ["AA", "AA", "Aa"]


def test_excel_finds_the_sheet_and_counts_rows_as_it_shows_them(read):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in [[], ["Survey"], list(frame()), *frame().to_numpy().tolist()]:
        sheet.append(row)
    assert_clean(read(saved(book.save)))
    with pytest.raises(DataError, match="no sheet named 'x'; it has 'Sheet', 'data'"):
        read(saved(book.save), options=ReadOptions(sheet="x"))
    sheet["B5"] = "?!"
    with pytest.raises(DataError, match="row 5, column 'length'"):
        read(saved(book.save))


@pytest.mark.filterwarnings("error")
def test_a_hidden_sheet_gives_way(read):
    book = openpyxl.Workbook()
    book.active.append(list(frame()))
    book.active.append(["9", 9, 9, "red", "old"])
    sheet = book.create_sheet("data")
    for row in [list(frame()), *frame().to_numpy().tolist()]:
        sheet.append(row)
    book["Sheet"].sheet_state, book.active = "hidden", 1
    assert_clean(read(saved(book.save)))
    with pytest.raises(DataError, match="only one class, 'old'"):
        read(saved(book.save), options=ReadOptions(sheet="Sheet"))


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_own_numbers_have_no_decimal_mark(read, decimal):
    table = pd.DataFrame({"x": [1.234, 7, 8], "text": ["0,5", "1", "2"], "kind": list("aab")})
    content = saved(lambda f: table.to_excel(f, index=False))
    assert read(content, id=None, options=ReadOptions(decimal=decimal)).raw[0].tolist() == [
        1.234,
        0.5,
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cell",
    ["x" * 131_073, "a\n```\nb", 'say "hi",\n\nthen', "a;b;c\n" * 150 + "d"],
    ids=["long", "backticks", "quotes", "other separators"],
)
def test_a_quoted_cell_is_unchanged(read, cell):
    quoted = '"' + cell.replace('"', '""') + '"'
    rows = read(CLEAN.replace("002", quoted))
    assert rows.ids.tolist() == ["001", cell, "003", "004", "005"]


def test_two_stray_quotes_that_pair_up_are_pointed_out(read):
    with pytest.warns(UserWarning, match="row 2: a quoted cell holds 3 lines that look like rows"):
        read('x,kind,id\n1,a,"big\n2,a,ok\n3,b,5"\n4,a,c\n5,b,d\n')


def test_dates_and_booleans_are_the_same_in_every_format(read):
    days = [date(1970, 1, 2), date(1970, 2, 1), date(1971, 1, 1)]
    table = pd.DataFrame({"id": [1, 2, 3], "day": days, "ok": [True, False, True]})
    table["kind"] = [1.0, 1.0, 2.0]
    text = "id,day,ok,kind\n1,1970-01-02,TRUE,1\n2,1970/2/1,false,1\n3,1971-01-01 00:00,True,2"
    for content in (text, saved(lambda f: table.to_excel(f, index=False)), table.to_parquet()):
        rows = read(content)
        assert rows.raw.tolist() == [[1, 1], [31, 0], [365, 1]]
        assert rows.y.tolist() == [1, 1, 2]


def test_parquet(read):
    assert_clean(read(frame().astype({"colour": "category"}).to_parquet()))
    vectors = frame()[["id", "kind"]].assign(vector=FEATURES)
    assert_clean(read(vectors.to_parquet()))
    assert (
        "1 empty cell in 'length'" in read(frame().replace(6.75, np.nan).to_parquet()).description
    )
    with pytest.raises(DataError, match="damaged"):
        read(frame().to_parquet()[:-30])


def test_parquet_lists(read):
    gap = frame()[["id", "kind"]].assign(v=[FEATURES[0], None, *FEATURES[2:]])
    rows = read(gap.to_parquet())
    assert "1 empty cell in 'v'" in rows.description
    np.testing.assert_array_equal(rows.raw[2:, :4], FEATURES[2:])
    assert rows.raw[:, 4:].any(axis=1).tolist() == [False, True, False, False, False]
    assert_clean(read(frame().assign(v=FEATURES).to_parquet(), ignore=["v"]))


@pytest.mark.parametrize("index", [pd.Index([7, 1, 9, 2, 3]), pd.RangeIndex(7, 12)])
def test_a_pandas_index_is_no_feature_but_can_name_the_rows(read, index):
    table = frame().set_index(index.rename("nr"))
    with pytest.warns(UserWarning, match="left out 'nr', which is the index"):
        assert_clean(read(table.to_parquet()))
    assert read(table.to_parquet(), id="nr", ignore=["id"]).ids.tolist() == list(index)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_every_layout_of_save_npz(tmp_path, layout):
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_matrix(FEATURES).asformat(layout))
    table = read_table(tmp_path / "a.npz")
    assert (table.matrix.format, table.matrix.toarray().tolist()) == ("csr", FEATURES)


def test_svmlight_under_comments_with_words_as_labels_and_indices_in_any_order(read):
    rows = read("# a, b\n" * 200 + "café 3:1 1:2\ncafé 2:1\n+1 1:5\n", None, None)
    assert rows.raw.toarray().tolist() == [[2, 0, 1], [0, 1, 0], [5, 0, 0]]
    assert rows.y.tolist() == ["café", "café", "+1"]


def test_npz(read):
    arrays = {"X": np.array(FEATURES), "y": LABELS, "id": frame()["id"].tolist(), "names": ["a"]}
    assert_clean(read(saved(lambda f: np.savez(f, **arrays)), label=None))
    csr = sparse.csr_array(arrays.pop("X"))
    parts = {name: getattr(csr, name) for name in ("data", "indices", "indptr", "shape")}
    assert_clean(read(saved(lambda f: np.savez(f, **parts, **arrays)), label=None))
    csr.data[3] = np.inf
    with pytest.raises(DataError, match="row 2, column 1: inf is not a finite"):
        read(saved(lambda f: np.savez(f, X=csr.toarray(), **arrays)), label=None)


@pytest.mark.parametrize("first", [0, 1])
def test_svmlight_stays_sparse(read, first):
    rows = read(f"# notes\n-1 {first}:0.5\n-1\n1 qid:3 {first + 9}:2 # last\n", None, None)
    assert sparse.issparse(rows.raw)
    assert rows.raw.toarray().tolist() == [[0.5] + [0] * 9, [0] * 10, [0] * 9 + [2]]
    assert rows.y.tolist() == [-1, -1, 1]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.floats(-1e12, 1e12), st.sampled_from(["{!r}", "{:,.2f}", "{:e}", "{:,.0f}"]))
def test_numbers_read_back_in_both_conventions(value, form):
    text = form.format(value)
    expected = float(text.replace(",", ""))
    assert parse_number(text, ".") == expected
    assert parse_number(text.translate(str.maketrans(".,", ",.")), ",") == expected
