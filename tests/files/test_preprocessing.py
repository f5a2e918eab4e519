import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from repro.core.errors import DataError
from repro.files import table as tables
from repro.files.preprocessing import Preprocessing, plan
from repro.files.read import read_table
from repro.files.roles import Roles
from repro.models.model import Model
from repro.models.rows import Rows

TRAINING = "a,b,colour\n1,0.1,red\n2,0.1,red\n9,0.1,blue\n"


@pytest.fixture
def table(tmp_path):
    def table(text):
        (tmp_path / "file").write_text(text)
        return read_table(tmp_path / "file")

    return table


def learn(table, standardize=None, **choices):
    steps = plan(table, [], **choices)
    return steps.learn(steps.extract(table), standardize)


def apply(steps, table):
    return steps.finish(steps.extract(table))


def test_numbers_are_standardised_and_categories_are_not(table):
    X = apply(learn(table(TRAINING)), table(TRAINING))
    expected = StandardScaler().fit_transform([[1, 0.1], [2, 0.1], [9, 0.1]])
    np.testing.assert_allclose(X[:, :2], expected, atol=1e-12)
    assert X[:, 2:].tolist() == [[0, 1], [0, 1], [1, 0]]


def test_columns_are_matched_by_name(table):
    steps = learn(table(TRAINING), standardize=False)
    assert apply(steps, table("Colour,extra,B,a\nRED,x,4,3\n")).tolist() == [[3, 4, 0, 1]]
    with pytest.warns(UserWarning, match="not seen in training.*'green'"):
        assert apply(steps, table("a,b,colour\n3,4,green\n")).tolist() == [[3, 4, 0, 0]]
    with pytest.raises(DataError, match="no column named 'b'"):
        apply(steps, table("a,colour\n3,red\n"))


def test_cells_are_filled_from_the_training_rows(table):
    steps = learn(table(TRAINING + ",0.1,\n"), standardize=False, fill_missing=True)
    assert apply(steps, table("a,b,colour\n,5,\n70,5,blue\n")).tolist()[0] == [2, 5, 0, 1]


def test_columns_without_names_go_by_position(table):
    assert apply(Preprocessing(2), table("x,y\n1,2\n")).tolist() == [[1, 2]]
    with pytest.raises(DataError, match="3 feature columns, and the model needs 2"):
        apply(Preprocessing(2), table("x,y,z\n1,2,3\n"))
    with pytest.raises(DataError, match="--no-header"):
        apply(Preprocessing(2), table("0.5,2\n1,2\n"))


def test_svmlight_keeps_the_first_index_and_width_of_the_training_file(table):
    training = table("a 0:2\nb 4:4\n")
    steps = learn(training)
    assert apply(steps, table("a 1:3\n")).toarray().tolist() == [[0, 3, 0, 0, 0]]
    with pytest.warns(UserWarning, match="outside 0 to 4"):
        assert apply(steps, table("a 1:3 7:1\n")).toarray().tolist() == [[0, 3, 0, 0, 0]]
    scaled = apply(learn(training, standardize=True), training)
    assert sparse.issparse(scaled)
    assert scaled.data.tolist() == [2, 2]


def test_too_many_categories_are_refused(table):
    with pytest.raises(DataError, match="1,001 different values"):
        learn(table("x,word\n" + "".join(f"1,w{n // 2}\n" for n in range(2002))))


COMMAS, POINTS = "a;b\n0,5;1\n1,5;2\n", "a,b\n0.5,1\n1.5,2\n"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("training", "query", "expected"),
    [
        (COMMAS, "1,234;2", [1.234, 2]),
        (COMMAS, "1.234;2", [1234, 2]),
        (COMMAS, "1.234\t2", [1234, 2]),
        (COMMAS, "1.234;2.5", [1.234, 2.5]),  # it shows its own
        (POINTS, "1.234;2", [1.234, 2]),
        (POINTS, "1,234\t2", [1234, 2]),
        (POINTS, "1,234;2,5", [1.234, 2.5]),
    ],
)
def test_the_decimal_mark_is_remembered(table, training, query, expected):
    steps = Preprocessing.from_state(learn(table(training), standardize=False).to_state())
    names = "a;b" if ";" in query else "a\tb"
    assert apply(steps, table(f"{names}\n{query}\n")).tolist() == [expected]


def test_a_decimal_mark_is_not_made_up(table):
    with pytest.raises(DataError, match="can be read in two ways"):
        apply(learn(table("a;b\n1;2\n3;4\n")), table("a;b\n1,234;2\n"))
    with pytest.warns(UserWarning, match="pass --decimal ,"):
        found = apply(learn(table(COMMAS), standardize=False), table("a,b\n1.234,2\n"))
    assert found.tolist() == [[1.234, 2]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("power", [-200, 140])
def test_a_columns_unit_does_not_matter(table, power):
    rows = table(f"a,b\n1e{power},1\n2e{power},2\n4e{power},4\n")
    np.testing.assert_allclose(*apply(learn(rows), rows).T)


def test_a_value_that_swamps_its_column_is_pointed_out(table):
    with pytest.warns(UserWarning, match="column 'b': a few values lie so far off"):
        learn(table("a,b\n1,1\n2,2\n3,3\n4,9e36\n"))


def test_matching_respelt_names_looks_at_each_a_fixed_number_of_times(table, monkeypatch):
    names, row = ",".join(f"c{n}" for n in range(300)), "\n" + ",".join("1" * 300)
    steps, query = learn(table(names + row)), table(names.upper() + row)
    seen = []
    monkeypatch.setattr(tables, "name_key", lambda name: seen.append(name) or name.lower())
    assert apply(steps, query).shape == (1, 300)
    assert 300 <= len(seen) <= 5 * 300


def test_a_model_without_medians_fills_in_zero_and_says_so(tmp_path):
    (tmp_path / "file").write_text("x,y\n1,\n2,3\n")
    rows = Rows.read(
        Model(None, Preprocessing(2)), str(tmp_path / "file"), Roles(fill_missing=True)
    )
    with pytest.warns(UserWarning, match="filled in 0"):
        assert rows.features.tolist() == [[1, 0], [2, 3]]
