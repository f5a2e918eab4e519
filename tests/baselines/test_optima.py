"""Each method against an independent answer: cvxpy, a closed form or finite differences."""

from functools import partial

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power as power
from scipy.spatial.distance import pdist
from scipy.special import entr, expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from repro.baselines import (
    GMML,
    ITML,
    KLMCA,
    KMLCC,
    KRR,
    LDA,
    LDML,
    LMNN,
    MKDML,
    PCCA,
    DMLEig,
    Jain,
    KernelNN,
    Seraph,
    Tsang,
    _eigenvalue,
    _logdet,
    _slack,
    _spaces,
    _tsang,
)
from repro.baselines._logistic import pcca_loss, seraph_loss
from repro.core.features.kernels import Kernel
from tests.baselines.cases import blobs, differences, fit, numerical_gradient, squared_distances

cp = pytest.importorskip("cvxpy")

X, y = blobs(15)
X /= np.median(pdist(X))  # the unit in which the methods' settings are stated
SIMILAR, DISSIMILAR = differences(X, y)
CONVERGED = {"max_iter": 3000, "tol": 1e-10}


def lengths(V, M):
    return cp.sum(cp.multiply(V @ M, V), axis=1)


def minimum(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(solver="CLARABEL")


def mahalanobis(model):
    return model.coef_ @ model.coef_.T


def balanced_logistic(M, threshold):
    near, far = lengths(SIMILAR, M) - threshold, threshold - lengths(DISSIMILAR, M)
    return (cp.mean(cp.logistic(near)) + cp.mean(cp.logistic(far))) / 2


def margin_objective(D, hinge, push=1.0):
    """LMNN's, for two target neighbours, from a function of two row indices."""
    near, terms = squared_distances(X), []
    for i in range(len(y)):
        for j in np.argsort(np.where(y == y[i], near[i], np.inf))[1:3]:
            terms.append(D(i, [j])[0] + push * hinge(1 + D(i, [j])[0] - D(i, y != y[i])).sum())
    return sum(terms) / len(terms)


def itml_optimum(rows, weight):
    similar, dissimilar = differences(rows, y)
    low, high = np.percentile(pdist(rows, "sqeuclidean"), [5, 95])
    M = cp.Variable((rows.shape[1],) * 2, PSD=True)
    upper, lower = cp.Variable(len(similar)), cp.Variable(len(dissimilar))
    slack = cp.sum(upper / low - cp.log(upper)) + cp.sum(lower / high - cp.log(lower))
    constraints = [lengths(similar, M) <= upper, lengths(dissimilar, M) >= lower]
    minimum(cp.trace(M) - cp.log_det(M) + weight * slack, constraints)
    return M.value


@pytest.mark.parametrize("weight", [0.1, 3.0])
def test_itml_reaches_the_convex_optimum(weight):
    model = fit(ITML, X, y, slack_weight=weight, **CONVERGED)
    np.testing.assert_allclose(mahalanobis(model), itml_optimum(X, weight), atol=1e-3)


def test_jain_with_every_direction_ranks_by_the_unprojected_distance():
    queries = blobs(4, seed=1)[0] / 2
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=1.0))
    rows = vectors * np.sqrt(values)
    coordinates = rbf_kernel(queries, X, gamma=1.0) @ vectors / np.sqrt(values)
    V = coordinates[:, None] - rows
    learned = np.einsum("qia,ab,qib->qi", V, itml_optimum(rows, 1.0) - np.eye(len(X)), V)
    real = 2 - 2 * rbf_kernel(queries, X, gamma=1.0) + learned
    model = fit(Jain, X, y, gamma=1.0, **CONVERGED)
    ours = squared_distances(model.transform(queries), model.transform(X))
    ours *= np.median(pdist(rows, "sqeuclidean"))
    assert np.ptp(real - ours, axis=1).max() < 2e-3  # they differ by a constant for each query


def test_gmml_reaches_the_convex_optimum_and_follows_the_geodesic():
    A, B = (V.T @ V / len(V) for V in (SIMILAR, DISSIMILAR))
    A, B = (S + 0.1 * np.trace(B) / 3 * np.eye(3) for S in (A, B))
    M = cp.Variable((3, 3), PSD=True)
    minimum(cp.trace(M @ A) + cp.matrix_frac(np.linalg.cholesky(B), M))
    np.testing.assert_allclose(mahalanobis(fit(GMML, X, y, alpha=0.1)), M.value, atol=1e-3)
    geodesic = power(A, -0.5) @ power(power(A, 0.5) @ B @ power(A, 0.5), 0.2) @ power(A, -0.5)
    np.testing.assert_allclose(mahalanobis(fit(GMML, X, y, alpha=0.1, t=0.2)), geodesic, atol=1e-9)


def test_gmml_of_a_lower_rank_keeps_the_leading_eigenvectors():
    values, vectors = np.linalg.eigh(mahalanobis(fit(GMML, X, y)))
    expected = vectors[:, 1:] * values[1:] @ vectors[:, 1:].T
    np.testing.assert_allclose(mahalanobis(fit(GMML, X, y, rank=2)), expected, atol=1e-9)


def test_the_regression_start_is_a_ridge_regression_with_the_classes_twice_as_far_apart():
    rng = np.random.default_rng(0)
    space = _spaces.make_space(X, Kernel("linear"), rng, 1)
    model = LDML(init="regression")
    start = space.values(_spaces.chosen_start(model, space, y, 3.0, rng, 0.1))
    ridge = Ridge(0.1 * space.scale * len(y)).fit(X, np.eye(3)[y]).predict(X)
    expected = pdist(ridge) * np.sqrt(3 / ridge.var(axis=0, ddof=1).sum())
    np.testing.assert_allclose(pdist(start), expected, rtol=1e-6)


def test_lda_matches_scikit_learn():
    rows, labels = blobs(40, 6)
    ours = fit(LDA, rows, labels, alpha=1e-9).transform(rows)
    peer = LinearDiscriminantAnalysis(solver="eigen").fit_transform(rows, labels)
    np.testing.assert_allclose(pdist(ours), pdist(peer), rtol=1e-6)
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.2).fit(rows, labels)
    W = fit(LDA, rows, labels, alpha=0.25).coefficients_
    np.testing.assert_allclose(W.T @ peer.covariance_ @ W / 0.8, np.eye(2), atol=1e-9)


def test_gradients_of_the_projected_methods_match_finite_differences(monkeypatch):
    monkeypatch.setattr(_logdet, "_PANEL", 2)
    pairs, rng = np.transpose(np.triu_indices(len(y), 1)), np.random.default_rng(0)
    signs, lengths = np.where(y[pairs[:, 0]] == y[pairs[:, 1]], 1, -1), pdist(X, "sqeuclidean")
    program = _tsang._Program(X, pairs, lengths, np.eye(3), 0.1, 3.0, 1)
    slack = _slack.ListedSlack(X, y, (pairs, signs), _slack.Bounds(0.5, 1.5), 1)
    point = np.eye(3)[None] + 0.1 * rng.normal(size=(3, 3))
    for objective, allowed in (
        (_logdet._Problem(X, slack, 0.5, 1).objective, np.tril),
        (partial(_eigenvalue._soft_minimum, X, pairs, 0.5, 1), np.asarray),
        (
            partial(program.softened, rng.random(len(pairs)) / 20, 0.3),
            lambda M: (M + M.swapaxes(1, 2)) / 2,
        ),
    ):
        expected = numerical_gradient(lambda at, f=objective, g=allowed: f(g(at))[0], point)
        np.testing.assert_allclose(objective(allowed(point))[1], expected[0], atol=1e-5)


def test_dml_eig_nears_the_semidefinite_optimum():
    M = cp.Variable((3, 3), PSD=True)
    best = -minimum(-cp.min(lengths(DISSIMILAR, M)), [cp.mean(lengths(SIMILAR, M)) <= 1])
    model = fit(DMLEig, X, y, alpha=1e-9, smoothing=best / 100, max_iter=3000, tol=0)
    near, far = differences(model.transform(X), y)
    assert (near**2).sum(axis=1).mean() == pytest.approx(1)
    assert model.objective_ == pytest.approx((far**2).sum(axis=1).min())
    assert 0.98 * best <= model.objective_ <= best * (1 + 1e-6)


@pytest.mark.parametrize(
    ("C", "pull", "nu"), [(30.0, 0.1, 0.1), (30.0, 0.0, 0.8), (100.0, 1.0, 0.3)]
)
def test_tsang_reaches_the_primal_optimum(C, pull, nu):
    M, margin = cp.Variable((3, 3)), cp.Variable(nonneg=True)  # its optimum is symmetric
    hinges = cp.pos(margin + (DISSIMILAR**2).sum(axis=1) - lengths(DISSIMILAR, M))
    costs = pull * cp.mean(lengths(SIMILAR, M)) + cp.mean(hinges) - nu * margin
    best = minimum(cp.sum_squares(M) / 2 + C * costs)
    model = fit(Tsang, X, y, kernel="linear", C=C, pull=pull, nu=nu, max_iter=5000, tol=1e-8)
    assert model.objective_ == pytest.approx(best, rel=1e-5)
    values, vectors = np.linalg.eigh(M.value)
    np.testing.assert_allclose(mahalanobis(model), vectors * values.clip(0) @ vectors.T, atol=2e-3)


def test_ldml_reaches_the_convex_optimum_and_its_threshold():
    M, threshold = cp.Variable((3, 3), PSD=True), cp.Variable()
    best = minimum(balanced_logistic(M, threshold))
    model = fit(LDML, X, y, **CONVERGED)
    assert model.objective_ == pytest.approx(best, rel=1e-6)
    assert model.threshold_ == pytest.approx(threshold.value, abs=1e-3)
    np.testing.assert_allclose(mahalanobis(model), M.value, atol=5e-3)


def test_seraph_with_every_pair_labelled_reaches_the_convex_optimum():
    M = cp.Variable((3, 3), PSD=True)
    best = minimum(balanced_logistic(M, 1.0) + 0.01 * cp.trace(M))
    assert fit(Seraph, X, y, alpha=0.01, **CONVERGED).objective_ == pytest.approx(best, rel=1e-6)


def test_pcca_reaches_the_convex_optimum():
    M = cp.Variable((3, 3), PSD=True)
    best = minimum(balanced_logistic(3 * M, 3.0) / 3)
    assert fit(PCCA, X, y, kernel="linear", **CONVERGED).objective_ == pytest.approx(best, rel=1e-6)


def test_lmnn_reaches_the_semidefinite_optimum():
    M = cp.Variable((3, 3), PSD=True)
    best = minimum(margin_objective(lambda i, js: lengths(X[js] - X[i], M), cp.pos, 0.5))
    model = fit(LMNN, X, y, n_targets=2, push=0.5, **CONVERGED)
    assert model.objective_ == pytest.approx(best, rel=1e-3)


def test_kmlcc_reaches_the_convex_optimum():
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=1.0))
    rows, M, total = vectors * np.sqrt(values), cp.Variable((15, 15), PSD=True), 0
    for i in range(len(y)):
        D, mates = lengths(np.delete(rows - rows[i], i, 0), M), np.delete(y == y[i], i)
        total += cp.mean(D[mates]) + cp.log_sum_exp(-D) - np.log(mates.sum())
    best = minimum(total / len(y) + 0.01 * cp.trace(M))
    model = fit(KMLCC, X, y, gamma=1.0, alpha=0.01, **CONVERGED)
    assert model.objective_ == pytest.approx(best, rel=1e-5)


def test_seraphs_and_pccas_gradients_match_finite_differences():
    pairs, signs = np.array([[0, 1], [2, 3], [0, 4]]), np.array([1.0, -1.0, -1.0])
    unlabelled = np.array([[1, 2], [5, 6], [7, 9]])
    seraph = seraph_loss(pairs, signs, unlabelled, 2.0)
    for loss in (seraph, pcca_loss(y.astype(np.int32), 3.0)):
        expected = numerical_gradient(lambda Z, loss=loss: loss(Z, 1)[0], X)
        np.testing.assert_allclose(loss(X, 1)[1], expected, atol=1e-8)
    chance = expit(1 - squared_distances(X)[tuple(unlabelled.T)])
    added = seraph(X, 1)[0] - seraph_loss(pairs, signs, unlabelled, 0.0)(X, 1)[0]
    assert added == pytest.approx(2 * np.mean(entr(chance) + entr(1 - chance)))


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [(Seraph, {"n_pairs": 40}), (PCCA, {}), (KLMCA, {}), (MKDML, {"n_rounds": 1})],
)
def test_the_objective_falls_with_more_iterations(estimator, settings):
    values = [fit(estimator, X, y, max_iter=n, **settings).objective_ for n in (1, 3, 9)]
    assert values[0] > values[1] > values[2]


@pytest.mark.parametrize(
    ("estimator", "hinge"),
    [(KLMCA, lambda u: np.logaddexp(0, 10 * u) / 10), (MKDML, lambda u: u.clip(0))],
)
def test_the_reported_objective_is_that_of_the_embedding(estimator, hinge):
    model = fit(estimator, X, y, n_targets=2, max_iter=4)
    D = squared_distances(model.transform(X))
    assert model.objective_ == pytest.approx(margin_objective(lambda i, js: D[i, js], hinge))


def test_mkdml_descends_by_rounds_and_embeds_with_its_mixture():
    models = [fit(MKDML, X, y, gamma=1.0, n_rounds=n, max_iter=3) for n in (1, 2, 3)]
    assert models[0].objective_ > models[1].objective_ > models[2].objective_
    weights = models[2].kernel_weights_
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert np.ptp(weights) > 0.01
    mixed = sum(w * rbf_kernel(X + 0.1, X, gamma=2.0 ** (r - 2)) for r, w in enumerate(weights))
    np.testing.assert_allclose(
        models[2].transform(X + 0.1), mixed @ models[2].coefficients_, atol=1e-9
    )


@pytest.mark.parametrize("representation", ["rtr", "nystroem"])
def test_krr_matches_scikit_learn(representation):
    targets = np.eye(3)[y] - 1 / 3
    expected = KernelRidge(0.3, kernel="rbf", gamma=0.7).fit(X, targets).predict(X + 0.2)
    model = fit(KRR, X, y, gamma=0.7, alpha=0.3, representation=representation)
    np.testing.assert_allclose(model.transform(X + 0.2), normalize(expected), atol=1e-7)
    np.testing.assert_allclose(
        model.set_params(normalize=False).transform(X + 0.2), expected, atol=1e-7
    )


def test_kernel_nn_is_k_nn_on_rows_of_kernel_values():
    (rows, labels), queries = blobs(60, n_classes=2), blobs(40, seed=1)[0]
    peer = KNeighborsClassifier(5).fit(rbf_kernel(rows, gamma=0.5), labels)
    ours = fit(KernelNN, rows, labels, gamma=0.5, n_neighbors=5).predict(queries)
    np.testing.assert_array_equal(ours, peer.predict(rbf_kernel(queries, rows, gamma=0.5)))
