"""Several labels, numbers, groups, weights, pairs and triplets, as files hold them."""

import numpy as np
import pandas as pd
import pytest

from repro.core.errors import DataError
from repro.files.roles import Roles
from tests.files.reading import read_encoded

TAGS = [["a b", "c"], [], ["c"], ["a b"]]
MATRIX = [[1, 1], [0, 0], [0, 1], [1, 0]]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(columns, *given, form="csv", **roles):
        table = pd.DataFrame({"id": list("wxyz"), "x": [1.5, 2, 3, 4], **columns})
        getattr(table, f"to_{form}")("rows", index=False)
        return read_encoded("rows", Roles(*given, id="id", **roles))

    return read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spell", [";".join, " | ".join, ", ".join, str, np.array, "parquet"])
def test_several_labels_in_one_cell(read, spell):
    cells = TAGS if spell == "parquet" else [str(spell(tags)) for tags in TAGS]
    form = "parquet" if spell == "parquet" else "csv"
    rows = read({"tags": cells}, "tags", target="multilabel", form=form)
    assert (rows.y.tolist(), rows.target.names, rows.raw.shape) == (MATRIX, ("a b", "c"), (4, 1))


def test_labels_that_are_plainly_several_need_no_option(read):
    assert read({"tags": TAGS}, "tags", form="parquet").y.tolist() == MATRIX
    assert read({"tags": [*map(str, TAGS)]}, "tags").y.tolist() == MATRIX
    assert read(dict(zip("ab", np.transpose(MATRIX), strict=True)), ["a", "b"]).y.tolist() == MATRIX
    with pytest.raises(DataError, match="'a b', 'c' alone and in one cell; pass --target"):
        read({"tags": ["a b;c", "c", "c", "a b"]}, "tags")


@pytest.mark.parametrize("label", ["t1,t2", ["t1", "T2"], "t*"])
def test_several_labels_in_columns(read, label):
    rows = read(
        {"t1": ["x", "", "", "X"], "t2": [True, False, 1, "no"]}, label, target="multilabel"
    )
    assert (rows.y.tolist(), rows.target.names, rows.raw.shape) == (MATRIX, ("t1", "t2"), (4, 1))


def test_several_labels_or_numbers_in_an_array(tmp_path):
    np.savez(tmp_path / "a.npz", X=np.eye(4), Y=MATRIX)
    for kind in ("multilabel", "continuous"):
        assert read_encoded(tmp_path / "a.npz", Roles(target=kind)).y.tolist() == MATRIX
    assert read_encoded(tmp_path / "a.npz", Roles()).target.kind == "multilabel"
    np.savez(tmp_path / "a.npz", X=np.eye(4), Y=np.add(MATRIX, 1))
    with pytest.raises(DataError, match="pass --target multilabel"):
        read_encoded(tmp_path / "a.npz", Roles())


@pytest.mark.filterwarnings("ignore:.*without a label")
def test_numbers_are_read_as_features_are(read):
    rows = read(
        {"price": ["$1,200", "3", "", "4.5"]},
        "price",
        target="continuous",
        ignore=["id"],
        fill_missing=True,
    )
    assert (rows.y.tolist(), rows.ids.tolist()) == ([1200, 3, 4.5], list("wxz"))


def test_a_row_of_weight_0_is_absent_whatever_it_holds(read):
    columns = {
        "x": [1, "?", 3, 4],
        "kind": ["a", "", "a", "b"],
        "w": [1, 0, 2, 1],
        "g": list("ppqq"),
    }
    rows = read(columns, "kind", weight="w", group="g")
    assert (rows.raw.tolist(), rows.ids.tolist()) == ([[1], [3], [4]], list("wyz"))
    assert rows.supervision.weights.tolist() == [1, 2, 1]
    assert rows.supervision.groups.tolist() == list("pqq")


@pytest.mark.parametrize(
    ("columns", "roles", "message"),
    [
        ({"w": [1, -1, 1, 1]}, {"weight": "w"}, "row 3, column 'w': '-1' is no weight"),
        ({"w": [0, 0, 0, 0]}, {"weight": "w"}, "every weight"),
        ({"g": ["p", "", "q", "q"]}, {"group": "g"}, "row 3, column 'g': the group is empty"),
        ({}, {"target": "continuous"}, "row 2, column 'kind': 'a' is not a number"),
        ({}, {"label": "kind,x"}, "names several columns; for several, pass --target"),
        (
            {"t": [1, 0, 2, 1]},
            {"label": "t,x", "target": "multilabel"},
            "'2' is neither yes nor no",
        ),
        (
            {"t": [1, 0, "", 1], "u": 1},
            {"label": "t,u", "target": "multilabel"},
            "row 4, column 't'",
        ),
    ],
)
def test_refusals(read, columns, roles, message):
    with pytest.raises(DataError, match=message):
        read({"kind": list("aabb"), **columns}, **{"label": "kind", **roles})


@pytest.mark.parametrize(
    ("content", "similar"),
    [
        ("w,x\nz,y\n", None),
        ("left;right\nw;x\nz;y\n", None),
        ("a,note,b,similar\nw,sure,x,1E+00\nz,,y,0.0\n", [True, False]),
        ("w x 1\nz y -1\n", [True, False]),
        ("Checked pairs\n\nsame,a,b\nyes,w,x\nNO,z,y\n", [True, False]),
        (",a,b,verdict\n0,w,x,similar\n1,z,y,dissimilar\n", [True, False]),
        (
            '{"a": "w", "b": "x", "label": true}\n{"a": "z", "b": "y", "label": false}',
            [True, False],
        ),
    ],
)
def test_pairs(read, tmp_path, content, similar):
    (tmp_path / "pairs").write_text(content)
    pairs = read({}, pairs="pairs").supervision.relations
    assert pairs.indices.tolist() == [[0, 1], [3, 2]]
    assert (pairs.similar if similar is None else pairs.similar.tolist()) == similar


@pytest.mark.parametrize("content", ["w,x,z\n", "negative,anchor,positive\nz,w,x\n"])
def test_triplets(read, tmp_path, content):
    (tmp_path / "triplets").write_text(content)
    assert read({}, triplets="triplets").supervision.relations.indices.tolist() == [[0, 1, 3]]


@pytest.mark.parametrize(
    ("content", "ids", "message"),
    [
        ("a,b\nw,x\nw,q\n", "wxyz", "pairs, row 3, column 'b': 'q' names no row of rows"),
        ("w,q\nw,x\n", "wxyz", "'q' names no row"),
        ("a,b\nw,x\n", "wxxz", "'x' names more than one row"),
        ("a,b,s\nw,x,0.7\n", "wxyz", "'0.7' is neither yes nor no"),
        ("a,b,different\nw,x,1\n", "wxyz", "1 means similar"),
        ("a\nw\n", "wxyz", "needs two columns of ids"),
    ],
)
def test_faulty_pairs(read, tmp_path, content, ids, message):
    (tmp_path / "pairs").write_text(content)
    with pytest.raises(DataError, match=message):
        read({"id": list(ids)}, pairs="pairs")
