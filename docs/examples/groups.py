import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import scale

from repro import KDMLClassifier

table, progression = load_diabetes(return_X_y=True, as_frame=True)
table[:] = scale(table)
y = (progression > progression.median()).to_numpy()

# Made-up visits: each of 150 patients three times, with a little noise. The others are new.
patient, new = np.repeat(np.arange(150), 3), slice(150, None)
visits = table.iloc[patient] + np.random.default_rng(0).normal(0, 0.1, (450, 10))

models = {
    "Without groups": KDMLClassifier().fit(visits, y[patient]),
    "With groups": KDMLClassifier().fit(visits, y[patient], groups=patient),
}

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
heights = {
    "Held-out accuracy": [m.held_out_score_ for m in models.values()],
    "Confidence on new patients": [
        m.predict_proba(table[new]).max(1).mean() for m in models.values()
    ],
    "Accuracy on new patients": [m.score(table[new], y[new]) for m in models.values()],
}
for place, (name, values) in enumerate(heights.items()):
    left.bar_label(
        left.bar(np.arange(2) + (place - 1) / 4, values, 1 / 4, label=name), fmt="{:.0%}"
    )
left.set(xticks=[0, 1], xticklabels=list(models), ylim=(0, 1.45), yticks=[])
left.legend(loc="upper right")
right.barh(table.columns, models["With groups"].feature_importances_, color="grey")
right.set(xlabel="feature_importances_, with groups")
plt.show()
