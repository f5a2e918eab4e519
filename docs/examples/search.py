import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from repro import KDML, precision_at_k

pixels, y = load_digits(return_X_y=True)
X = normalize(pixels)  # at unit length, the nearest row is the one of highest cosine
known, new = slice(0, 500), slice(500, None)

metric = KDML().fit(X[known], y[known])
spaces = {"Cosine": X, "KDML": metric.transform(X)}

figure, panels = plt.subplots(1, 2, figsize=(9, 2.6), layout="constrained")
shown = np.arange(500, 1797, 260)
for panel, (name, Z) in zip(panels, spaces.items(), strict=True):
    precision = precision_at_k(Z[new], y[new], Z[known], y[known], k=10)
    found = NearestNeighbors(n_neighbors=10).fit(Z[known]).kneighbors(Z[shown])[1]

    for row, column in np.ndindex(len(shown), 11):
        digit = found[row, column - 1] if column else shown[row]
        colours = "Blues" if not column else "Greys" if y[digit] == y[shown[row]] else "Oranges"
        box = column, column + 0.9, row + 0.9, row
        panel.imshow(pixels[digit].reshape(8, 8), cmap=colours, extent=box)
    panel.set(xlim=(-0.3, 11.2), ylim=(len(shown), 0))
    panel.set_title(f"{name}: precision@10 of {precision:.0%}")
    panel.axis("off")
plt.show()
