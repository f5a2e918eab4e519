"""A training file, read as ``repro fit`` reads it, with its features unscaled."""

from types import SimpleNamespace

from repro.files.training import read_training_rows


def read_encoded(path, roles):
    rows = read_training_rows(path, roles)
    encoder = rows.encoder(standardize=False)
    raw = encoder.fit_transform(rows.table)
    known = {**vars(rows), "y": rows.y, "description": rows.describe(encoder)}
    return SimpleNamespace(**known, raw=raw, columns=encoder.columns_)
