"""Embeddings as people keep them: in one cell, as JSON Lines, or beside a file of labels."""

import json

import numpy as np
import pandas as pd
import pytest

from repro.core.errors import DataError
from repro.estimators.table_encoder import unchanged
from repro.files.read import read_table
from repro.files.roles import Roles
from tests.files.reading import read_encoded

X = np.array([[0.5, -1, 2.25], [1e-3, 0, 3], [4, 5.5, 6], [7, 8, -9.5]])
LABELS = ["top up", "top up", "card, lost", "card, lost"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)


def written(content, name="file"):
    with open(name, "wb") as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
    return name


def with_cells(cells, separator=","):
    return written(pd.DataFrame({"v": cells, "kind": LABELS}).to_csv(index=False, sep=separator))


SPELLINGS = {
    "json": lambda row: json.dumps(row.tolist()),
    "tight": lambda row: json.dumps(row.tolist(), separators=",:"),
    "numpy": lambda row: np.array2string(row, max_line_width=12),
    "repr": repr,
    "scalars": lambda row: str(list(row)),
    "tuple": lambda row: str(tuple(row.tolist())),
    "postgres": lambda row: "{" + ",".join(map(str, row)) + "}",
    "spaces": lambda row: " ".join(map(str, row)),
    "commas": lambda row: ",".join(map(str, row)),
    "decimal commas": lambda row: "[" + "; ".join(map(str, row)).replace(".", ",") + "]",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_vector_in_one_cell(name, separator):
    rows = read_encoded(with_cells([*map(SPELLINGS[name], X)], separator), Roles("kind"))
    np.testing.assert_array_equal(rows.raw, X)
    assert "vectors: 'v'" in rows.description


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[1, 2]", "row 5, column 'v': has 2, not 3 numbers"),
        ("[1, x, 2]", "row 5, column 'v': .* is not 3 numbers"),
    ],
)
def test_a_faulty_vector_is_named(cell, message):
    with pytest.raises(DataError, match=message):
        read_encoded(with_cells([*map(str, X[:3]), cell]), Roles("kind"))


def test_a_vector_that_numpy_cut_short_is_named():
    with pytest.raises(DataError, match=r"row 2, column 'v': the vector was cut short"):
        read_encoded(with_cells([np.arange(2000) / n for n in (1, 2, 3, 4)]), Roles("kind"))


@pytest.mark.parametrize("cells", [["020 7946 0958", "020 7946 0959"], ["1,2", "1,2,3"]])
def test_other_runs_of_digits_are_no_vectors(cells):
    assert read_table(with_cells(cells * 2)).columns["v"][0] == cells[0]
    rows = read_encoded(with_cells([cells[0], *[cells[1]] * 3]), Roles("kind"))
    assert [column.kind for column in rows.columns] == ["category"]


@pytest.mark.filterwarnings("error")
def test_json_lines():
    records = [
        {"id": 2**63 + n, "embedding": row.tolist(), "meta": {"kind": kind, "ok": n < 1}}
        for n, (row, kind) in enumerate(zip(X, LABELS, strict=True))
    ]
    path = written("\ufeff# exported\n" + "\r\n\r\n".join(map(json.dumps, records)))
    rows = read_encoded(path, Roles("meta.kind", "id"))
    np.testing.assert_array_equal(rows.raw, np.c_[X, [1, 0, 0, 0]])
    assert (rows.y.tolist(), rows.ids[1]) == (LABELS, 2**63 + 1)
    # A model of a bare matrix takes the one vector that is as long as its rows.
    np.testing.assert_array_equal(unchanged(3).transform(read_table(path)), X)
    bare = written("\n".join(map(json.dumps, X.tolist())))
    np.testing.assert_array_equal(unchanged(3).transform(read_table(bare)), X)


@pytest.mark.parametrize(
    "line", ['{"a": 1', "3", '{"a": ' + "[" * 10**5, '{"a": ' + "9" * 5000 + "}"], ids=len
)
def test_a_faulty_line_of_json_is_named(line):
    with pytest.raises(DataError, match="file, row 3: JSON Lines needs one whole object"):
        read_table(written('{"a": 1}\n\n' + line))


FRAME = pd.DataFrame({"name": list("wxyz"), "kind": LABELS})
LABEL_FILES = {
    "lines": ("\n".join(LABELS), ()),
    "blank lines after": ("\r\n".join(LABELS) + "\r\n\r\n", ()),
    "a usual name": (FRAME["kind"].rename("Label").to_csv(index=False), ()),
    "a name that was given": (FRAME["kind"].to_csv(index=False), "kind"),
    "an index": (FRAME["kind"].to_csv(), ()),
    "a table": (FRAME.to_csv(index=False), "kind"),
    "a title": ("Labels\n\n" + FRAME.to_csv(index=False), "kind"),
    "json": (FRAME.to_json(orient="records", lines=True), "kind"),
    "parquet": (FRAME.to_parquet(), "kind"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LABEL_FILES)
def test_a_file_of_labels(name):
    content, label = LABEL_FILES[name]
    rows = read_encoded("X.npy", Roles(label, label_file=written(content)))
    np.testing.assert_array_equal(rows.raw, X)
    assert rows.y.tolist() == LABELS


def test_several_columns_of_labels():
    roles = Roles("a,b", target="multilabel", label_file=written("a,b\n1,0\n1,1\n0,1\n0,0\n"))
    rows = read_encoded("X.npy", roles)
    assert (rows.target.names, rows.y.tolist()) == (("a", "b"), [[1, 0], [1, 1], [0, 1], [0, 0]])


def test_labels_from_numpy():
    np.save("y.npy", [3, 3, -1, -1])
    np.savetxt("y.txt", [3, 3, -1, -1])
    for path in ("y.npy", "y.txt"):
        assert read_encoded("X.npy", Roles(label_file=path)).y.tolist() == [3, 3, -1, -1]


@pytest.mark.parametrize("lines", ["a a b", "a a b b b", "label a a b", "a a b b b b", ""])
def test_labels_that_are_too_few_or_too_many_are_refused(lines):
    with pytest.raises(DataError, match=r"has labels for \d rows, and X.npy has 4|empty"):
        read_encoded("X.npy", Roles(label_file=written(lines.replace(" ", "\n"))))


def test_an_unknown_first_line_is_pointed_out():
    with pytest.warns(UserWarning, match="took the first line, 'intent', for a name"):
        read_encoded("X.npy", Roles(label_file=written("intent\na\na\nb\nb\n")))


def test_labels_are_matched_by_id_where_both_files_have_it():
    written(FRAME[::-1].to_csv(index=False), "labels.csv")
    rows = written(pd.DataFrame(X).assign(name=FRAME["name"]).to_csv(index=False))
    found = read_encoded(rows, Roles("kind", "name", label_file="labels.csv"))
    assert (found.y.tolist(), found.raw.shape) == (LABELS, X.shape)
    found = read_encoded("X.npy", Roles("kind", "name", label_file="labels.csv"))
    assert found.ids.tolist() == list("zyxw")
