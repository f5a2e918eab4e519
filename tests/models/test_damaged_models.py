"""Whatever is done to a model file, ``load`` gives a model that works or a one-line error."""

import json

import numpy as np
import pytest

from repro import load, save
from repro.models.model_file import ModelFileError
from tests.estimators.fixtures.write_fixtures import HERE, as_form, outputs

FILES = sorted(HERE.glob("v*/*.npz"))
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 10**30, "", "a\nb", "object", [], [[1]], {}, {"type": "a\nb"}),
    {"type": "float", "value": "nan"},
    {"type": "record", "class": "KCR", "fields": {}},
    {"type": "estimator", "class": "Kernel", "parameters": {}, "attributes": {}, "output": None},
]
ARRAY_CHANGES = [
    lambda array: array[:0],
    lambda array: array[:-1],
    lambda array: array[..., :-1],
    lambda array: array[None],
    lambda array: array.astype(str),
    lambda array: array.astype(complex),
    lambda array: array.astype(np.float16),
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: array + 10**6,
    lambda array: array * np.nan,
    lambda array: -array,
]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def pick(items, rng):
    return items[rng.integers(len(items))]


def damage(source, target, rng):
    """Write ``source`` with changed bytes, a changed header, or a changed array."""
    how, arrays = rng.integers(5), dict(np.load(source))
    if how == 0:
        content = np.fromfile(source, np.uint8)
        content[rng.integers(-600, 200, 2)] = rng.integers(256, size=2)  # the archive's own parts
        return content.tofile(target)
    header = json.loads(str(arrays.pop("header")))
    node, key = pick(everywhere := list(places(header)), rng)
    if how == 1:
        del node[key]
    elif how == 2:
        node[key] = pick(ODD_VALUES, rng)
    elif how == 3:
        other, place = pick(everywhere, rng)
        node[key] = json.loads(json.dumps(other[place]))
    else:
        name = pick([name for name in arrays if arrays[name].dtype.kind in "if"], rng)
        arrays[name] = pick(ARRAY_CHANGES, rng)(arrays[name])
        for node, key in everywhere:
            if key == "name" and node[key] == name:
                node["shape"] = list(arrays[name].shape)
    np.savez(target, header=json.dumps(header), **arrays)


def try_seed(seed, target):
    rng = np.random.default_rng(seed)
    damage(source := pick(FILES, rng), target, rng)
    record = json.loads(source.with_suffix(".json").read_text())
    try:
        outputs(load(target), as_form(record["form"], np.array(record["input"])))
    except ModelFileError as error:
        return str(error)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("coefficients_", lambda array: array[:, :-1], "shapes of its arrays"),
        ("coefficients_", lambda array: array * np.nan, "not finite"),
        ("gram_", lambda array: array * np.nan, "not finite"),
    ],
)
def test_bad_atoms_do_not_make_the_lasso_write_outside_its_arrays(name, change, cause, tmp_path):
    model = load(HERE / "v1" / "ksc.npz")
    setattr(model, name, change(getattr(model, name)))
    save(model, tmp_path / "model.npz")
    with pytest.raises(ValueError, match=cause):
        load(tmp_path / "model.npz")


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_gives_a_working_model_or_one_line(tmp_path):
    errors = [error for seed in range(400) if (error := try_seed(seed, tmp_path / "model.npz"))]
    assert 100 < len(errors) < 400
    assert [error for error in errors if "\n" in error or len(error) > 600] == []
