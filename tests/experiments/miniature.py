"""A data folder small enough to run the retrieval targets on in seconds."""

import numpy as np
import pandas as pd


def write_cars(folder, rows=160):
    rng, y = np.random.default_rng(0), np.arange(rows) % 4
    X = (rng.standard_normal((rows, 8)) + 2 * np.eye(8)[y]).astype(np.float16)
    (folder / "cars").mkdir(parents=True)
    np.savez(folder / "cars" / "vgg16.npz", X=X, y=y, is_train=np.arange(rows) < rows * 0.6)
    return folder


def write_r52(folder):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(10), [40, 35, 30, 25, 22, 20, 18, 17, 16, 3])
    texts = [" ".join(f"w{word}" for word in [*rng.integers(0, 30, 8), 100 + label]) for label in y]
    (folder / "reuters-r52").mkdir(parents=True)
    table = pd.DataFrame(
        {"split": "train", "label": [f"topic{label}" for label in y], "text": texts}
    )
    table.to_csv(folder / "reuters-r52" / "r52.csv.gz", index=False)
    return folder
