"""A raw table becomes the same features in any container, and each row's depend on it alone."""

import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks as checks

from repro import TableEncoder
from repro.core.errors import DataError
from repro.core.tables import table as tables
from repro.estimators.table_encoder import unchanged
from repro.files.read import read_table

pytestmark = pytest.mark.filterwarnings("error")

TRAINING = "a,b,colour\n1,0.1,red\n2,0.1,red\n9,0.1,blue\n"


@pytest.fixture
def table(tmp_path):
    def table(text, **options):
        (tmp_path / "file").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(tmp_path / "file", options=tables.ReadOptions(**options))

    return table


def plain(X, **parameters):
    return TableEncoder(standardize=False, **parameters).fit(X)


def kinds(X, **parameters):
    return {column.name: column.kind for column in plain(X, **parameters).columns_}


def messy(n=120):
    rng = np.random.default_rng(0)
    words = ["senior", "junior", "night", "bus", "fire", "clerk", "driver", "officer", "nurse"]
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n).astype(float),
            "pay": [f"${value:,.2f}" for value in rng.uniform(500, 9000, n)],
            "ok": rng.random(n) < 0.5,
            "region": rng.choice(["EU", "NA", "Asia"], n),
            "hired": [
                f"{date(2001, 1, 1) + timedelta(int(d)):%m/%d/%Y}" for d in rng.integers(0, 999, n)
            ],
            "shift": pd.to_timedelta(rng.integers(1, 3000, n), "min").astype(str),
            "title": [" ".join(rng.choice(words, 2)) for _ in range(n)],
            "note": [" ".join(rng.choice(words, 6)) for _ in range(n)],
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.05)


@pytest.mark.filterwarnings("ignore")
@checks.parametrize_with_checks([TableEncoder()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
    ],
)
def test_scikit_learns_checks_of_names(check):
    check("TableEncoder", TableEncoder())


def test_each_column_gets_its_kind():
    expected = ["number", "number", "number", "category", "date", "duration", "text", "text"]
    assert list(kinds(messy()).values()) == expected


def test_every_container_gives_the_same_features(table):
    text = messy().to_csv(index=False)
    frame, encoder = pd.read_csv(io.StringIO(text)), TableEncoder()
    expected = encoder.fit_transform(table(text)).toarray()
    typed = frame.assign(
        hired=pd.to_datetime(frame["hired"]), shift=pd.to_timedelta(frame["shift"])
    )
    containers = (
        *(frame, typed, frame.convert_dtypes(), frame.to_dict("records"), frame.to_dict("list")),
        *(frame.to_numpy(), table(typed.to_parquet())),
        table(frame.to_json(orient="records", lines=True)),
    )
    for X in containers:
        np.testing.assert_allclose(encoder.transform(X).toarray(), expected, atol=1e-9)
        np.testing.assert_allclose(TableEncoder().fit_transform(X).toarray(), expected, atol=1e-9)
        assert encoder.count_empty(X) == frame.isna().sum().to_dict()
    assert len(encoder.get_feature_names_out()) == encoder.n_features_out_ == expected.shape[1]


def test_a_row_alone_is_as_among_others(table):
    frame = messy()
    encoder = TableEncoder().fit(frame)
    for n, row in enumerate(encoder.transform(frame[:15]).toarray()):
        alone = frame.iloc[n].dropna()
        for X in (alone.to_dict(), table(alone.to_json()), table(frame[n : n + 1].to_csv())):
            np.testing.assert_allclose(encoder.transform(X).toarray()[0], row)


def test_numbers_are_standardised_and_categories_are_not(table):
    X = TableEncoder().fit_transform(table(TRAINING))
    expected = StandardScaler().fit_transform([[1, 0.1], [2, 0.1], [9, 0.1]])
    np.testing.assert_allclose(X[:, :2], expected, atol=1e-12)
    assert X[:, 2:].tolist() == [[0, 1], [0, 1], [1, 0]]


def test_columns_are_matched_by_name(table):
    encoder = plain(table(TRAINING))
    assert encoder.transform(table("Colour,extra,B,a\nRED,x,4,3\n")).tolist() == [[3, 4, 0, 1]]
    with pytest.warns(UserWarning, match="not seen in training.*'green'"):
        assert encoder.transform(table("a,b,colour\n3,4,green\n")).tolist() == [[3, 4, 0, 0]]
    with pytest.raises(DataError, match="no column named 'b'"):
        encoder.transform(table("a,colour\n3,red\n"))
    with pytest.raises(DataError, match="lacks columns that the model needs"):
        encoder.transform({"other": 1})


def test_being_empty_is_information(table):
    encoder = plain(table(TRAINING + "?,0.1,\n"))
    names = ["a", "b", "colour=", "colour=blue", "colour=red", "a is empty"]
    assert encoder.get_feature_names_out().tolist() == names
    assert encoder.transform(table("a,b,colour\n,5,NA\n")).tolist() == [[2, 5, 1, 0, 0, 1]]
    assert encoder.by_column([1, 2, 4, 8, 16, 32]).tolist() == [33, 2, 28]


def test_a_gap_that_training_never_had_gets_the_typical_value(table):
    assert plain(table(TRAINING)).transform(table("a,b,colour\n,5,\n")).tolist() == [[2, 5, 0, 1]]


def test_columns_without_names_go_by_position(table):
    assert unchanged(2).transform(table("x,y\n1,2\n")).tolist() == [[1, 2]]
    with pytest.raises(DataError, match="3 feature columns, and the model needs 2"):
        unchanged(2).transform(table("x,y,z\n1,2,3\n"))
    with pytest.raises(DataError, match="--no-header"):
        unchanged(2).transform(table("0.5,2\n1,2\n"))


def test_a_model_without_medians_fills_in_zero_only_if_asked(table):
    with pytest.raises(DataError, match=r"row 2, column 'y': the cell is empty.*--fill-missing"):
        unchanged(2).transform(table("x,y\n1,\n"))
    assert unchanged(2, fill_missing=True).transform(table("x,y\n1,\n")).tolist() == [[1, 0]]


def test_svmlight_keeps_the_first_index_and_width_of_the_training_file(table):
    training = table("a 0:2\nb 4:4\n")
    encoder = TableEncoder().fit(training)
    assert encoder.transform(table("a 1:3\n")).toarray().tolist() == [[0, 3, 0, 0, 0]]
    with pytest.warns(UserWarning, match="outside 0 to 4"):
        assert encoder.transform(table("a 1:3 7:1\n")).toarray().tolist() == [[0, 3, 0, 0, 0]]
    assert TableEncoder(standardize=True).fit_transform(training).data.tolist() == [2, 2]


def test_many_categories_are_sparse_and_stay_apart():
    frame = pd.DataFrame({"shop": [f"w{n // 3}" for n in range(3300)]})
    for parameters in ({}, {"categorical": "shop"}):
        X = TableEncoder(**parameters).fit_transform(frame)
        assert sparse.issparse(X)
        products = (X[::3] @ X[::3].T).toarray()
        np.testing.assert_allclose(products.diagonal(), 1)
        assert np.triu(products, 1).max() < 0.95


def test_text_is_near_its_misspelling_and_new_words_match_each_other():
    encoder = TableEncoder().fit(messy()[["note"]])
    X = encoder.transform({"note": ["officer", "Oficer", "nurse", "zx-81 quux", "quux zx-81"]})
    products = (X @ X.T).toarray()
    assert products[0, 1] > 0.2 > 0.05 > products[0, 2]
    assert products[3, 4] == pytest.approx(1)


def test_a_pipeline_learns_from_text():
    frame = messy().dropna(subset="note")
    pipeline = make_pipeline(TableEncoder(), LogisticRegression(C=100))
    y = frame["note"].str.contains("nurse")
    assert cross_val_score(pipeline, frame[["note", "age"]], y, cv=3).mean() > 0.9


COMMAS, POINTS = "a;b\n0,5;1\n1,5;2\n", "a,b\n0.5,1\n1.5,2\n"


@pytest.mark.parametrize(
    ("training", "query", "expected"),
    [
        (COMMAS, "a;b\n1,234;2", [1.234, 2]),
        (COMMAS, "a;b\n1.234;2", [1234, 2]),
        (COMMAS, "a\tb\n1.234\t2", [1234, 2]),
        (COMMAS, "a,b\n1.25,2.5", [1.25, 2.5]),
        (COMMAS, "a,b\n1.234,2\n0.5,2", [1.234, 2]),  # the column shows its own
        (POINTS, "a;b\n1.234;2", [1.234, 2]),
        (POINTS, "a\tb\n1,234\t2", [1234, 2]),
        (POINTS, "a;b\n1,234;2\n0,5;2", [1.234, 2]),
    ],
)
def test_the_decimal_mark_is_remembered(table, training, query, expected):
    assert plain(table(training)).transform(table(query))[0].tolist() == expected


@pytest.mark.parametrize(
    ("training", "query"),
    [
        (COMMAS, "a;b\n1,234;2.5"),
        (COMMAS, "a;b\n1.234;2.5"),
        (COMMAS, "a;b\n" + "2.5;1\n" * 40 + "1,234;2"),
        (COMMAS, "a,b\n1.234,2"),
        (POINTS, "a;b\n1,234;2,5"),
        (POINTS, "a;b\n1,234;2"),
    ],
)
def test_a_file_that_disagrees_with_the_model_on_the_decimal_mark_is_refused(
    table, training, query
):
    with pytest.raises(DataError, match=r"column 'a'.* the file and the model disagree.*--decimal"):
        plain(table(training)).transform(table(query))


def test_a_decimal_mark_is_not_made_up(table):
    with pytest.raises(DataError, match="can be read in two ways; pass --decimal"):
        plain(table("a;b\n1;2\n3;4\n")).transform(table("a;b\n1,234;2\n"))
    frame = pd.DataFrame({"a": ["7", "1,234"]}, index=[10, 20])
    with pytest.raises(DataError, match=r"X, row 20, column 'a'.*decimal=','"):
        plain(frame)
    assert plain(frame, decimal=",").transform(frame).tolist() == [[7], [1.234]]


@pytest.mark.parametrize("training", [[True, False], ["TRUE", "false"], [1, 0], ["Yes", "No"]])
@pytest.mark.parametrize("query", [[True, False], ["1", "0"], [1.0, 0.0], ["yes", "no"]])
def test_yes_and_no_in_any_spelling(training, query):
    encoder = TableEncoder().fit({"ok": training})
    assert encoder.transform({"ok": query}).tolist() == encoder.transform({"ok": training}).tolist()


def test_a_word_is_one_category_in_any_case_and_a_code_is_not():
    X = TableEncoder().fit_transform({"colour": ["red", "RED", "red.", "ｒｅｄ", "red", "blue"]})
    assert X.tolist() == [[0, 1]] * 5 + [[1, 0]]
    with pytest.warns(UserWarning, match="'AA', 'Aa' count as different"):
        assert TableEncoder().fit_transform({"gene": ["AA", "Aa"]}).tolist() == [[1, 0], [0, 1]]


def test_numbers_are_codes_if_a_position_or_their_type_says_so():
    array = np.array([[1.5, 7], [2.5, 9]])
    frame = pd.DataFrame(array, columns=["x", "code"])
    for encoder, X in (
        (plain(array, categorical=[1]), array),
        (plain(frame, categorical=[1]), frame),
        (plain(frame.astype({"code": "category"})), frame),
    ):
        assert encoder.transform(X).tolist() == [[1.5, 1, 0], [2.5, 0, 1]]


def test_codes_keep_their_meaning_without_their_zeros(table):
    encoder = plain(table("zip,x\n01234,1\n90210,2\n"), categorical="zip")
    assert encoder.transform({"zip": 1234, "x": 1}).tolist() == [[1, 0, 1]]


@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/1970", "01/21/1970"],
        ["2.1.1970", "21.1.1970"],
        ["02-01-70", "21-01-70 12:00 AM"],
        ["2 Jan 1970", "January 21, 1970"],
        ["1970-01-02T01:00+01:00", "1970/1/21 0:00:00 UTC"],
    ],
)
def test_dates_take_the_order_that_their_cells_show(cells):
    encoder = plain({"day": cells})
    assert encoder.transform({"day": cells}).tolist() == [[1], [20]]
    assert encoder.transform({"day": cells[0]}).tolist() == [[1]]


def test_an_order_of_dates_is_not_made_up(table):
    with pytest.raises(DataError, match=r"row 0, column 'day'.*two ways.*date_order='mdy'"):
        plain({"day": ["01/02/1970", "03/04/1970"]})
    encoder = plain(table("day,n\n01/02/1970,1\n03/04/1970,2\n", date_order="dmy"))
    assert encoder.transform({"day": "02/03/1970", "n": 1}).tolist() == [[60, 1]]
    with pytest.raises(DataError, match=r"row 3, column 'day': '01/21/1970' has the month first"):
        encoder.transform(table("day,n\n01/02/1970,1\n01/21/1970,2\n"))
    with pytest.raises(DataError, match="row 2, column 'day': '01/21/1970' has the month first"):
        plain({"day": ["21/01/1970", "22/01/1970", "01/21/1970"]})


def test_a_word_among_postcodes_is_an_empty_cell_and_among_amounts_is_damage():
    codes = ["01234", "90210", "60601", "10001", "unknown", "V6B 1A1"]
    with pytest.warns(UserWarning, match="count as empty cells: 'unknown', 'V6B 1A1'"):
        X = TableEncoder(standardize=False).fit_transform({"ZIP": codes})
    assert (X[1].tolist(), X[:, 1].tolist()) == ([90210, 0], [0, 0, 0, 0, 1, 1])
    with pytest.raises(DataError, match="row 3, column 'pay': '45k' is not a number"):
        plain({"pay": ["41000", "52000", "63000", "45k"]})
    with pytest.raises(DataError, match="row 0, column 'length': 'cm' is not a number"):
        plain({"length": ["cm", "1.5", "2.5", "3"]})


def test_a_word_that_recurs_among_numbers_or_dates_is_a_category():
    encoder = plain({"children": ["0", "1", "2", "1", "3+"] * 3})
    assert encoder.transform({"children": ["2", "3+"]}).tolist() == [[2, 0, 0], [1, 1, 1]]
    encoder = plain({"left": ["1970-01-02", "1970-01-04", "never"] * 3})
    assert encoder.transform({"left": "Never"}).tolist() == [[2, 1, 1]]


RISING = np.cumsum(np.random.default_rng(0).integers(1, 50, 60))
NOISE = np.random.default_rng(1).normal(size=60)


@pytest.mark.parametrize(
    "column",
    [
        {"OrderID": RISING},
        {"id_client": np.random.default_rng(0).permutation(RISING)},
        {"invoice no": RISING[::-1]},
        {"ref": [f"A-{n:05}" for n in RISING]},
        {"name": [f"Sample {n}" for n in RISING]},
    ],
)
def test_an_id_is_left_out(column):
    with pytest.warns(UserWarning, match="only names the rows"):
        assert kinds({**column, "x": NOISE}) == {"x": "number"}


def test_an_id_that_names_runs_of_rows_is_a_question():
    runs = RISING[:20].repeat(3)
    with pytest.raises(DataError, match="'PatientID' names runs of rows"):
        plain({"PatientID": runs, "x": NOISE})
    assert kinds({"StoreID": runs[NOISE.argsort()], "x": NOISE})["StoreID"] == "category"


def test_a_column_that_may_be_an_id_is_a_question():
    with pytest.raises(DataError, match=r"'order' is in the order.*ignore=.*numeric="):
        plain({"order": RISING, "x": NOISE})
    with pytest.raises(DataError, match="'order' is numbered without repeats"):
        plain({"order": NOISE.argsort(), "x": NOISE})
    assert len(kinds({"order": RISING, "x": NOISE}, numeric="order")) == 2
    assert len(kinds({"order": RISING, "x": NOISE}, ignore="order")) == 1
    features = {"year": RISING, "at": RISING + 1_700_000_000, "grid": np.sort(RISING // 99)}
    assert len(kinds(features)) == 3


@pytest.mark.parametrize("power", [-200, 140])
def test_a_columns_unit_does_not_matter(table, power):
    rows = table(f"a,b\n1e{power},1\n2e{power},2\n4e{power},4\n")
    np.testing.assert_allclose(*TableEncoder().fit_transform(rows).T)


@pytest.mark.parametrize("far", [9e36, -999_999])
def test_a_far_value_does_not_swamp_its_column(far):
    X = TableEncoder().fit_transform({"x": [*NOISE, far]})[:, 0]
    assert X[:-1].std() > 0.6
    assert np.abs(X[:-1]).max() < abs(X[-1]) < 10


def test_matching_respelt_names_looks_at_each_a_fixed_number_of_times(table, monkeypatch):
    names, row = ",".join(f"c{n}" for n in range(300)), "\n" + ",".join("1" * 300)
    encoder, query = plain(table(names + row)), table(names.upper() + row)
    seen = []
    monkeypatch.setattr(tables, "name_key", lambda name: seen.append(name) or name.lower())
    assert encoder.transform(query).shape == (1, 300)
    assert 300 <= len(seen) <= 5 * 300
