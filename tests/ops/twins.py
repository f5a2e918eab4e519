"""Slow, obvious float64 twins of KDML's kernels."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax


def rbf_gram(X, Y, gamma):
    return np.exp(-gamma * cdist(X.astype(float), Y.astype(float), "sqeuclidean"))


def rff_project(X, omega, phase):
    return np.sqrt(2 / len(phase)) * np.cos(X.astype(float) @ omega.astype(float) + phase)


def kdml_loss_grad(Z, y, threshold=0.0, masses=1.0):
    Z = Z.astype(float)
    same, distinct = y[:, None] == y, ~np.eye(len(y), dtype=bool)
    counts = max(1, (same & distinct).sum()), max(1, (~same).sum())
    weights = distinct * np.where(same, 0.5 / counts[0], 0.5 / counts[1]) * np.outer(masses, masses)
    signs = np.where(same, 1, -1)
    margins = signs * (cdist(Z, Z, "sqeuclidean") - threshold)
    slopes = weights * signs * expit(margins)
    gradient = np.array([4 * row @ (z - Z) for row, z in zip(slopes, Z, strict=True)])
    return np.sum(weights * np.logaddexp(0, margins)), gradient


def ranking_loss(Z, pairs, candidates, weights):
    Z, known = Z.astype(float), {frozenset(pair) for pair in pairs.tolist()}
    loss, gradient = 0.0, np.zeros(Z.shape)
    for (query, match), weight in zip(pairs.tolist(), weights / weights.sum(), strict=True):
        rivals = [c for c in candidates.tolist() if c != query and {query, c} not in known]
        differences = Z[query] - Z[[match, *rivals]]
        logits = -(differences**2).sum(axis=1)
        loss += weight * np.logaddexp.reduce(logits - logits[0])
        slopes = weight * (np.eye(1, len(logits))[0] - softmax(logits))
        gradient[query] += 2 * slopes @ differences
        gradient[[match, *rivals]] -= 2 * slopes[:, None] * differences
    return loss, gradient
