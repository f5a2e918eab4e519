"""What a label is, and which row it belongs to."""

import numpy as np
import pandas as pd
import pytest

from repro.core.errors import DataError
from repro.files.label_files import read_rows
from repro.files.read import read_table
from repro.files.relations import read_relevance
from repro.files.roles import Roles
from tests.files.reading import read_encoded

RNG = np.random.default_rng(0)
X = RNG.normal(size=300)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


@pytest.mark.parametrize(
    ("name", "labels", "kind"),
    [
        ("y", RNG.integers(0, 10, 300), "classes"),
        ("y", RNG.choice([0.5, 1.5, 2.5], 300), "classes"),
        ("y", np.arange(300) // 3, "classes"),
        ("label", np.r_[0:60, RNG.geometric(0.2, 240)], "classes"),
        ("person_id", np.repeat(RNG.integers(0, 10**6, 100), 3), "classes"),
        ("y", [f"{n:04}" for n in RNG.integers(0, 50, 300) * 7], "classes"),
        ("y", RNG.normal(size=300), "continuous"),
        ("y", RNG.integers(100, 900, 300), "continuous"),
        ("y", [f"${n:,}.00" for n in RNG.integers(100, 9000, 300)], "continuous"),
        ("SalePrice", RNG.integers(10, 110, 300) * 5, "continuous"),
        ("label", np.round(8 * (X - X.min())).astype(int), "continuous"),
        ("y", RNG.integers(10, 110, 300) * 5, None),
        ("rings", np.r_[1:30, RNG.poisson(10, 271)], None),
    ],
)
def test_labels_are_classes_or_numbers_or_a_question(name, labels, kind):
    path = written("rows", x=X, **{name: labels})
    if kind is not None:
        rows = read_encoded(path, Roles(name))
        assert rows.target.kind == rows.supervision.kind == kind
        return
    with pytest.raises(DataError, match="pass --target continuous or --target classes"):
        read_encoded(path, Roles(name))
    assert read_encoded(path, Roles(name, target="classes")).y.dtype.kind == "i"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("ours", "theirs", "ids", "known"),
    [
        ("nr", "nr", [3, 1, 2, 9], "nr"),
        ("nr", "NR", [3, 1, 2, 9], None),
        ("nr", "sample", [3, 1, 2, 9], "nr"),
        ("id", "sample_id", [3, 1, 2, 9], None),
        ("file", "image", list("wxyz"), None),
    ],
)
def test_labels_are_matched_by_the_ids_that_both_files_have(ours, theirs, ids, known):
    written("rows", **{ours: ids}, x=X[:4])
    written("labels", **{theirs: ids[::-1]}, kind=list("bbaa"))
    table = read_rows("rows", Roles(label_file="labels"), known_id=known)
    assert table.text(table.labels_in[0]).tolist() == list("aabb")
    assert read_encoded("rows", Roles(id=known, label_file="labels")).raw.shape == (4, 1)


def test_ids_that_do_not_match_are_a_question():
    written("rows", id=[1, 2, 3, 4], x=X[:4])
    written("labels", id=[4, 3, 2, 7], label=list("bbaa"))
    with pytest.raises(DataError, match="ids in 'id' of rows are not all in 'id' of labels"):
        read_rows("rows", Roles(label_file="labels"))


@pytest.mark.filterwarnings("ignore:.*only names the rows")
def test_pairs_find_the_column_of_ids_and_take_grades():
    written("rows", id=[4, 3, 2, 1], x=X[:4])
    roles = Roles(pairs=written("pairs", a=[1, 2, 3], b=[2, 4, 4], grade=[2, 0, 1]))
    pairs = read_encoded("rows", roles).supervision.relations
    assert pairs.indices.tolist() == [[3, 2], [2, 0], [1, 0]]
    assert pairs.similar.tolist() == [True, False, True]


@pytest.mark.filterwarnings("ignore:.*every cell empty")
def test_row_numbers_are_not_trusted_past_a_row_of_empty_cells():
    written("rows", x=[1.5, None, 2, 3], z=[1, None, 5, 2])
    with pytest.raises(DataError, match="may or may not count"):
        read_encoded("rows", Roles(pairs=written("pairs", a=[1], b=[3])))


@pytest.mark.parametrize(
    "content",
    ["q2,d1,2\nq1,d3,1\n", "doc,query,grade\nd1,q2,2\nd3,q1,1\n", "q2 0 d1 2\nq1 0 d3 1\n"],
)
def test_queries_and_their_relevant_rows(tmp_path, content):
    (tmp_path / "pairs").write_text(content)
    queries = read_table(written("queries", id=["q1", "q2"], x=X[:2]))
    gallery = read_table(written("gallery", id=["d1", "d2", "d3"], x=X[:3]))
    pairs, grades = read_relevance("pairs", Roles(), queries, "id", gallery, None)
    assert (pairs.tolist(), grades.tolist()) == ([[1, 0], [0, 2]], [2, 1])
