"""A damaged file gives finite rows or a one-line DataError, and no stray warning."""

import gzip
import io
import random
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from repro.core.errors import DataError
from repro.files.roles import Roles
from repro.files.training import read_training_rows

TABLE = pd.DataFrame(
    {
        "x": [1.5, -2.25, 1234.5, 4],
        "day": ["2024-01-02", "2024-02-03", "2023-01-01", "2024-01-02"],
        "colour": ["red", "grün, hell", "red", "a\nb"],
        "y": list("aabb"),
    }
)
PIECES = [
    *(piece.encode() for piece in "\",;\t|\n\r :#-+.e%()$'\0²٣\u2028é"),
    *(b"1e999", b"1e200", b"1e-320", b"nan", b"9" * 30, b"9" * 5000, b"sep=", b"```", b"\xff\xfe"),
    *(b"qid:", b"Total", b"0000-00-00", b"T24:00+99", b"\xff\xff\xff\x7f", b"\x81"),
]


def saved(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def npz_of(matrix):
    with np.load(io.BytesIO(saved(lambda f: sparse.save_npz(f, matrix)))) as parts:
        return saved(lambda f: np.savez(f, **parts, y=list("aabb")))


SAMPLES = {
    "csv": TABLE.to_csv(index=False).encode(),
    "semicolons": TABLE.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
    "spaces": TABLE.to_csv(index=False, sep=" ").encode(),
    "utf-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "gzip": gzip.compress(TABLE.to_csv(index=False).encode(), mtime=0),
    "svmlight": b"# note\n1 1:0.5 9:2\n1 qid:1 2:1\n-1 3:4 # more\n-1\n",
    "xlsx": saved(lambda f: TABLE.to_excel(f, index=False)),
    "parquet": TABLE.assign(v=[[1, 2]] * 4).set_index("day").to_parquet(compression=None),
    "npz": saved(lambda f: np.savez(f, X=np.eye(4), y=list("aabb"))),
    **{name: npz_of(sparse.eye_array(4, format=name)) for name in ("csr", "coo", "dia", "bsr")},
}


def damaged(content, rng):
    if content.startswith(b"PK") and rng.random() < 0.9:  # inside, or the checksum catches it all
        stream = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(stream, "w") as new:
            victim = rng.choice([name for name in old.namelist() if "doc" not in name])
            for name in old.namelist():
                new.writestr(
                    name, damaged(old.read(name), rng) if name == victim else old.read(name)
                )
        return stream.getvalue()
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        piece = rng.choice([rng.choice(PIECES), rng.choice(PIECES), rng.randbytes(1), b""])
        content = content[:at] + piece + content[at + rng.choice([0, len(piece), 1, 9]) :]
    return content


def check(path, fill_missing=False):
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", UserWarning)
        try:
            rows = read_training_rows(path, Roles("y", fill_missing=fill_missing))
            X = rows.encoder().fit_transform(rows.table)
        except DataError as error:
            assert str(path) in str(error)  # noqa: PT017
            assert "\n" not in str(error)  # noqa: PT017
            return
    assert X.shape[0] == len(rows.y)
    assert np.isfinite(X.data if sparse.issparse(X) else X).all()


@pytest.mark.parametrize("name", SAMPLES)
def test_damage(tmp_path, name):
    for seed in range(30):
        (tmp_path / "file").write_bytes(damaged(SAMPLES[name], random.Random(seed)))
        check(tmp_path / "file", fill_missing=seed % 2 == 1)
