"""``TableEncoder`` and the default predictors beside CatBoost's defaults, on three raw tables.

Each has a training and a test file in the data folder. CatBoost is told which columns are
categories, and gets dates as days.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, log_loss, precision_recall_curve, r2_score
from sklearn.pipeline import make_pipeline

from repro import KDML, KDMLClassifier, KDMLRegressor, TableEncoder, load, save
from tests.benchmarks.datasets import in_folder

pytestmark = pytest.mark.long

TABLES = {  # the label, the dates and the id
    "telco": ("Churn", [], ["customerID"]),
    "midwest": ("Census_Region", [], []),
    "salaries": ("current_annual_salary", ["date_first_hired"], []),
}


def for_catboost(frame, dates):
    days = {name: (pd.to_datetime(frame[name]) - pd.Timestamp(0)).dt.days for name in dates}
    frame = frame.assign(**days)
    texts = list(frame.select_dtypes(exclude="number"))
    return frame.fillna(dict.fromkeys(texts, "")), texts


def score(model, X, y):
    if y.dtype.kind == "f":
        return r2_score(y, model.predict(X))
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


def catboost_score(train, test, label, dates):
    catboost = pytest.importorskip("catboost")
    (X, texts), (queries, _) = (for_catboost(f.drop(columns=label), dates) for f in (train, test))
    numbers = train[label].dtype.kind == "f"
    peer = catboost.CatBoostRegressor if numbers else catboost.CatBoostClassifier
    model = peer(cat_features=texts, verbose=False, allow_writing_files=False)
    return score(model.fit(X, train[label]), queries, test[label])


@pytest.mark.parametrize("name", TABLES)
def test_raw_table(record, tmp_path, name):
    label, dates, ids = TABLES[name]
    files = (in_folder(f"raw/{name}-{part}.csv.gz") for part in ("train", "test"))
    train, test = (pd.read_csv(file, skipinitialspace=True).drop(columns=ids) for file in files)
    numbers = train[label].dtype.kind == "f"
    predictor = KDMLRegressor() if numbers else KDMLClassifier()
    pipeline = make_pipeline(TableEncoder(), predictor).fit(train.drop(columns=label), train[label])
    save(pipeline, path := tmp_path / "model.npz")
    ours = score(load(path), test.drop(columns=label), test[label])
    theirs = catboost_score(train, test, label, dates)
    assert np.isfinite([ours, theirs]).all()
    job = f"{name}, raw, {len(train):,} rows"
    unit, factor, goal = (
        ("% R²", 100, "at_least") if numbers else ("nats of log-loss", 1, "at_most")
    )
    record(job, "TableEncoder and KDML", factor * ours, unit=unit, **{goal: factor * theirs})
    record(job, "CatBoost", factor * theirs, unit=unit)
    record(job, "our model's size", path.stat().st_size / 1e6, unit="MB", at_most=15)


def pair_f1(Z, pairs):
    """On the test pairs, at the distance that is best for the validation pairs."""
    gaps = csr_array(Z[pairs["a"].to_numpy()] - Z[pairs["b"].to_numpy()])
    pairs = pairs.assign(nearness=-gaps.power(2).sum(axis=1))
    valid, test = (pairs[pairs["split"].str.startswith(name)] for name in ("val", "test"))
    precision, recall, thresholds = precision_recall_curve(valid["match"], valid["nearness"])
    best = np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])
    return 100 * f1_score(test["match"], test["nearness"] >= thresholds[best])


def test_raw_records_and_pairs(record):
    records, pairs = (
        pd.read_csv(in_folder(f"pairs/abt-buy-{name}.csv.gz")) for name in ("records", "pairs")
    )
    X, train = TableEncoder(ignore="id").fit_transform(records), pairs[pairs["split"] == "train"]
    model = KDML().fit_pairs(X, train[["a", "b"]].to_numpy(), train["match"].to_numpy() == 1)
    texts = records["name"] + " " + records["description"].fillna("")
    ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    ours, theirs = (pair_f1(Z, pairs) for Z in (model.transform(X), ngrams.fit_transform(texts)))
    assert min(ours, theirs) > 0
    job = "Abt-Buy's raw records and pairs"
    record(job, "TableEncoder and KDML", ours, unit="% F1", at_least=theirs)
    record(job, "character n-grams of the text", theirs, unit="% F1")
