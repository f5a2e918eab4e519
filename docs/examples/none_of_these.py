import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split

from repro import KDMLClassifier

X, y = load_digits(return_X_y=True)
X_train, X_new, y_train, y_new = train_test_split(X, y, train_size=600, random_state=0)

model = KDMLClassifier().fit(X_train[y_train < 8], y_train[y_train < 8])
scores, threshold = model.score_samples(X_new), model.rejection_threshold(0.05)

more = np.flatnonzero(y_train >= 8)[:20]
model.add(X_train[more], y_train[more])
answers = model.predict(X_new)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
for name, rows in {"0 to 7": y_new < 8, "8 and 9": y_new >= 8}.items():
    label = f"{name}: {np.mean(scores[rows] < threshold):.0%} rejected"
    left.hist(scores[rows], 40, (scores.min(), scores.max()), alpha=0.7, label=label)
left.axvline(threshold, color="black", linestyle="--", label="threshold")
left.set(xlabel="score_samples", ylabel="New rows", title="Fitted on 0 to 7")
left.legend()
ConfusionMatrixDisplay.from_predictions(y_new, answers, ax=right, cmap="Blues", colorbar=False)
right.set_title("After adding 20 rows of 8 and 9")
plt.show()
