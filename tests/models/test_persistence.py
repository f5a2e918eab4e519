import io
import json
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler

from repro import KCR, KDML, load, save
from repro.models import model_file as persistence
from tests.estimators.fixtures.write_fixtures import as_form, estimators, fitted, outputs, sample

X, Y = sample(0, 36)
FIXED = {"n_components": 2, "gamma": 0.2, "alpha": 1e-4, "threshold": 1.0, "normalize": False}


@pytest.fixture(scope="module")
def model():
    return KDML(random_state=0, **FIXED).fit(as_form("sparse", X), Y)


@pytest.fixture
def path(tmp_path, model):
    save(model, tmp_path / "model.npz")
    return tmp_path / "model.npz"


def round_trip(model, tmp_path):
    save(model, tmp_path / "copy")
    return load(tmp_path / "copy")


def settings(model):
    """Its parameters. A nested estimator has no equality, so its type and parameters stand in."""
    return {k: type(v) if hasattr(v, "fit") else v for k, v in model.get_params().items()}


def rewrite(path, change, write=np.savez):
    arrays = dict(np.load(path))
    header = json.loads(str(arrays["header"]))
    change(header, arrays)
    write(path, **{**arrays, "header": json.dumps(header)})


@pytest.mark.parametrize("name", [n for n, (_, form) in estimators().items() if form != "gram"])
def test_every_estimator_comes_back_the_same(name, tmp_path):
    model, form = estimators()[name]
    rows = as_form(form, X)
    copy = round_trip(fitted(model, form, X, Y), tmp_path)
    assert type(copy) is type(model)
    assert settings(copy) == settings(model)
    assert vars(copy).keys() == vars(model).keys()
    assert outputs(copy, rows) == outputs(model, rows)


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["a", "=ü"], dtype=object),
        np.array(["a", "bb"]),
        np.array([True, False]),
        np.array([-1, 1], dtype=np.int8),
        np.array([1.0, 2.0]),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_type(classes, tmp_path):
    model = KCR(class_weight={classes[0]: 2.0}).fit(X, classes[(Y == "NA").astype(int)])
    copy = round_trip(model, tmp_path)
    np.testing.assert_array_equal(copy.predict(X), model.predict(X), strict=True)
    assert copy.class_weight == model.class_weight


def test_only_the_listed_state_is_saved(tmp_path):
    model = KCR().fit(X, Y)
    model._scratch = lambda: None
    assert vars(model).keys() - vars(round_trip(model, tmp_path)).keys() == {"_scratch"}


def test_column_names_and_output_setting_are_kept(tmp_path):
    frame = as_form("frame", X)
    model = KDML(**FIXED).set_output(transform="pandas").fit(frame, Y)
    copy = round_trip(model, tmp_path)
    pd.testing.assert_frame_equal(copy.transform(frame), model.transform(frame))
    with pytest.raises(ValueError, match="feature names"):
        copy.transform(frame[list("dcba")])


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_carries_on_where_it_was(generator, tmp_path):
    model = KDML(random_state=generator(0), **FIXED).fit(X, Y)
    assert round_trip(model, tmp_path).random_state.random() == model.random_state.random()


def test_what_cannot_be_saved_leaves_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"kernel: it is a function"):
        save(KDML(kernel=lambda a, b: a @ b, **FIXED).fit(X, Y), path)
    with pytest.raises(ValueError, match="cannot hold a StandardScaler"):
        save(StandardScaler().fit(X), path)
    with pytest.raises(NotFittedError):
        save(KDML(), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_file_cut_anywhere_is_refused(path):
    content = path.read_bytes()
    for length in np.linspace(4, len(content) - 1, 25).astype(int):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="damaged or cut short"):
            load(path)


def test_a_changed_byte_is_noticed(path, model):
    content = bytearray(path.read_bytes())
    content[content.index(model.coefficients_.tobytes("A"))] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_foreign_files_are_refused(path):
    for write in (
        lambda: path.write_text("a,b\n1,2\n"),
        lambda: np.savez(path, X=X),
        lambda: np.savez(path, header=X),
        lambda: np.savez(path, header='{"format": "other"}'),
        lambda: np.savez(path, header="some text"),
    ):
        write()
        with pytest.raises(ValueError, match="is not a model"):
            load(path)


def set_in_header(*keys, value):
    def change(header, _):
        for key in keys[:-1]:
            header = header[key]
        header[keys[-1]] = value

    return change


def spoil_indices(_, arrays):
    arrays["model.feature_map_.landmarks.indices"][0] = 10**6


REFUSED = {
    "version 99.*newer.*upgrade": set_in_header("format_version", value=99),
    "class 'pathlib.Path'": set_in_header("model", "class", value="pathlib.Path"),
    "replace KDML.transform": set_in_header("model", "attributes", "transform", value=1),
    "model.coefficients_ is missing": lambda _, arrays: arrays.pop("model.coefficients_"),
    "wrong shape": lambda _, arrays: arrays.update({"model.coefficients_": np.zeros(3)}),
    "pickled": lambda _, arrays: arrays.update({"model.coefficients_": np.array([{}])}),
    "indices must be": spoil_indices,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusal_names_the_cause(path, message):
    rewrite(path, REFUSED[message])
    with pytest.raises(ValueError, match=message):
        load(path)


def assert_refused_without_memory(path):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="claims"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_an_array_that_claims_more_than_it_holds_takes_no_memory(path):
    rewrite(path, lambda _, arrays: arrays.pop("model.coefficients_"))
    claim = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**4)}
    np.lib.format.write_array_header_1_0(claim, shape)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("model.coefficients_.npy", claim.getvalue())
    assert_refused_without_memory(path)


def test_a_compressed_copy_opens_unless_it_expands_beyond_reason(path, model):
    rewrite(path, lambda *_: None, np.savez_compressed)
    np.testing.assert_array_equal(load(path).coefficients_, model.coefficients_)
    huge = {"model.coefficients_": np.zeros(70 * 2**20, np.uint8)}
    rewrite(path, lambda _, arrays: arrays.update(huge), np.savez_compressed)
    assert_refused_without_memory(path)


def test_migrations_run_in_order(path, monkeypatch):
    def step(version):
        def migrate(header, archive):
            header["model"]["attributes"].setdefault("steps_", []).append(version)

        return migrate

    current = persistence.FORMAT_VERSION
    monkeypatch.setattr(persistence, "FORMAT_VERSION", current + 2)
    monkeypatch.setattr(persistence, "MIGRATIONS", {v: step(v) for v in (current + 1, current)})
    assert load(path).steps_ == [current, current + 1]


def test_every_earlier_format_has_a_migration():
    assert sorted(persistence.MIGRATIONS) == list(range(1, persistence.FORMAT_VERSION))
