"""With every row as a centre, each family reaches the optimum that another solver finds."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import chi2_kernel
from sklearn.svm import SVC, SVR, OneClassSVM

from itl_dist import (
    InfiniteCostClassifier,
    InfiniteExpectileRegressor,
    InfiniteOneClassSVM,
    InfiniteQuantileRegressor,
    InfiniteSVR,
)

pytestmark = pytest.mark.filterwarnings("ignore:level .* has too few")

ROWS, PENALTY, KAPPA, WIDTH = 30, 0.01, 0.1, 0.4
RNG = np.random.default_rng(0)
X = RNG.uniform(0, 3, (ROWS, 2))
Y = np.sin(2 * X[:, 0]) + RNG.normal(0, 0.5, ROWS)
Y = (Y - Y.mean()) / Y.std()
SIGNS = np.where(Y > 0.2, 1, -1)
LEVELS, MASS = np.array([0.15, 0.4, 0.6, 0.9]), np.array([0.1, 0.2, 0.3, 0.4])
GRAM = np.exp(-cdist(X, X, "sqeuclidean") / 2)
EXACT = {
    "basis": "exact",
    "kernel": "gaussian",
    "metric": "raw",
    "bandwidth": 1.0,
    "regularization": PENALTY,
    "validation_fraction": 0,
    "tol": 0,
    "max_iter": 5000,
    "n_jobs": 1,
}
JOINT = EXACT | {
    "anchors": LEVELS.tolist(),
    "anchor_weights": MASS.tolist(),
    "level_kernel": "gaussian",
    "level_bandwidth": WIDTH,
    "bias_kernel": "none",
    "smoothing": KAPPA,
}


def root(gram):
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values > 1e-10] * np.sqrt(values[values > 1e-10])


def level_roots():
    """Features of the Gaussian level kernel at the anchors, and their derivatives."""
    gap = np.subtract.outer(LEVELS, LEVELS) / WIDTH
    bell = np.exp(-(gap**2) / 2)
    mixed = bell * gap / WIDTH
    return np.split(root(np.block([[bell, mixed], [mixed.T, bell * (1 - gap**2) / WIDTH**2]])), 2)


def huber(x):
    return cp.huber(x, KAPPA) / (2 * KAPPA)


def soft_plus(x):
    return huber(cp.pos(x))


def sided(function, u):
    theta = np.tile(LEVELS, (ROWS, 1))
    return cp.multiply(theta, function(cp.pos(u))) + cp.multiply(1 - theta, function(cp.neg(u)))


def solve(loss, fall=None):
    """h at the rows and anchors, by a convex solver."""
    inputs, (values, slopes) = root(GRAM), level_roots()
    W = cp.Variable((inputs.shape[1], values.shape[1]))
    h = inputs @ W @ values.T
    terms = loss(h) if fall is None else loss(h) + fall(-inputs @ W @ slopes.T)
    objective = cp.sum(terms @ MASS) / ROWS + PENALTY / 2 * cp.sum_squares(W)
    cp.Problem(cp.Minimize(objective)).solve("CLARABEL", canon_backend="SCIPY")
    return h.value


def residual(h):
    return np.tile(Y[:, None], 4) - h


REGRESSIONS = {
    "quantile": (
        InfiniteQuantileRegressor(target_transform="none"),
        lambda h: huber(residual(h)) / 2 + residual(h) @ np.diag(LEVELS - 0.5),
        soft_plus,
    ),
    "m-quantile": (
        InfiniteQuantileRegressor(huber=True),
        lambda h: sided(huber, residual(h)),
        soft_plus,
    ),
    "expectile": (
        InfiniteExpectileRegressor(),
        lambda h: sided(cp.square, residual(h)),
        lambda fall: cp.square(cp.pos(fall)),
    ),
}


@pytest.mark.parametrize("name", REGRESSIONS)
def test_regression_with_and_without_the_crossing_penalty(name):
    model, loss, fall = REGRESSIONS[name]
    free, held = solve(loss), solve(loss, lambda x: 5 * fall(x))
    assert np.abs(free - held).max() > 0.02
    for penalty, expected in [(0, free), (5, held)]:
        model.set_params(**JOINT, crossing_penalty=penalty).fit(X, Y)
        np.testing.assert_allclose(model.predict_raw(X, LEVELS), expected, atol=2e-3)


@pytest.mark.parametrize("surrogate", ["hinge", "logistic"])
def test_costs(surrogate):
    cost = np.abs((LEVELS + 1) / 2 - (SIGNS[:, None] == -1))
    shape = {"hinge": lambda m: soft_plus(1 - m), "logistic": lambda m: cp.logistic(-m)}[surrogate]
    expected = solve(lambda h: cp.multiply(cost, shape(np.diag(SIGNS) @ h)))
    model = InfiniteCostClassifier(surrogate=surrogate, **JOINT).fit(X, SIGNS)
    np.testing.assert_allclose(model.predict_raw(X, LEVELS), expected, atol=2e-3)


def test_tubes():
    expected = solve(lambda h: soft_plus(cp.abs(residual(h)) - np.tile(LEVELS, (ROWS, 1))))
    model = InfiniteSVR(**JOINT).fit(X, Y)
    np.testing.assert_allclose(model.predict_raw(X, LEVELS), expected, atol=2e-3)


@pytest.mark.parametrize(("kernel", "gram"), [("gaussian", GRAM), ("chi2", chi2_kernel(X))])
def test_level_sets_with_the_mixed_regulariser(kernel, gram):
    inputs, levels = (
        root(gram),
        root(np.exp(-((np.subtract.outer(LEVELS, LEVELS) / WIDTH) ** 2) / 2)),
    )
    W, beta = cp.Variable((inputs.shape[1], 4)), cp.Variable(4)
    h, t = inputs @ W, levels @ beta
    data = cp.sum(soft_plus(cp.vstack([t] * ROWS) - h) @ (MASS / LEVELS)) / ROWS - MASS @ t
    norms = cp.sum(cp.square(W) @ MASS) + PENALTY * cp.sum_squares(beta)
    cp.Problem(cp.Minimize(data + norms / 2)).solve("CLARABEL", canon_backend="SCIPY")
    model = InfiniteOneClassSVM(**JOINT | {"kernel": kernel, "bias_kernel": "gaussian"}).fit(X)
    np.testing.assert_allclose(model.threshold(LEVELS), t.value, atol=1e-3)
    np.testing.assert_allclose(model.predict_raw(X, LEVELS), h.value - t.value, atol=1e-3)


def independent(estimator, levels, **settings):
    """IND, with the penalty that gives each level its own classical problem."""
    scaled = {"regularization": PENALTY / len(levels), "smoothing": 1e-3}
    return estimator(**EXACT | scaled | settings, anchors=levels, level_kernel="identity")


def test_independent_costs_are_weighted_support_vector_machines():
    model = independent(InfiniteCostClassifier, [-0.5, 0.0, 0.6], surrogate="hinge").fit(X, SIGNS)
    for level in model.anchors:
        costs = {-1: (1 - level) / 2, 1: (1 + level) / 2}
        peer = SVC(C=1 / (PENALTY * ROWS), gamma=0.5, class_weight=costs, tol=1e-6).fit(X, SIGNS)
        np.testing.assert_allclose(
            model.predict_raw(X, level), peer.decision_function(X), atol=0.01
        )


def test_one_cost_with_a_linear_kernel_is_logistic_regression():
    model = independent(InfiniteCostClassifier, [0.0], kernel="linear").fit(X, SIGNS)
    peer = LogisticRegression(C=0.5 / (PENALTY * ROWS), tol=1e-8).fit(X / np.sqrt(2), SIGNS)
    expected = peer.decision_function(X / np.sqrt(2))
    np.testing.assert_allclose(model.predict_raw(X), expected, atol=0.01)


def test_independent_tubes_are_support_vector_regressions_in_the_targets_units():
    model = independent(InfiniteSVR, [0.0, 2.0, 5.0]).fit(X, 10 * Y - 3)
    for level in model.anchors:
        peer = SVR(C=10 / (PENALTY * ROWS), gamma=0.5, epsilon=level, tol=1e-6).fit(X, 10 * Y - 3)
        np.testing.assert_allclose(model.predict(X, level), peer.predict(X), atol=0.1)


def test_independent_level_sets_are_one_class_machines():
    model = independent(InfiniteOneClassSVM, [0.25, 0.55], regularization=1e-7, smoothing=1e-4)
    for level in model.fit(X).anchors:
        expected = OneClassSVM(nu=level, gamma=0.5, tol=1e-6).fit(X).decision_function(X)
        np.testing.assert_allclose(
            model.predict_raw(X, level), expected / (level * ROWS), atol=1e-3
        )


def test_the_middle_expectile_is_kernel_ridge_regression():
    model = independent(InfiniteExpectileRegressor, [0.5], bias_kernel="none").fit(X, Y)
    peer = KernelRidge(alpha=PENALTY * ROWS, kernel="rbf", gamma=0.5).fit(X, Y)
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-5)


@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "matern"])
def test_fourier_features_approach_the_exact_fit(kernel):
    def fit(**basis):
        settings = JOINT | {"kernel": kernel, "regularization": 0.1, "tol": 1e-7} | basis
        return InfiniteExpectileRegressor(**settings).fit(X, Y).predict_raw(X, LEVELS)

    exact = fit()
    few, many = (np.abs(fit(basis="fourier", n_centers=it) - exact).mean() for it in (8, 600))
    assert many < min(0.03, few / 2)


@pytest.mark.parametrize("rule", ["grid", "gauss-legendre", "sobol", "monte-carlo"])
def test_every_rule_approaches_the_same_integral(rule):
    def fit(rule, count):
        settings = JOINT | {"anchors": rule, "anchor_weights": None, "n_anchors": count}
        return InfiniteCostClassifier(**settings).fit(X, SIGNS).predict_raw(X, [-0.5, 0, 0.5])

    limit = fit("gauss-legendre", 40)
    few, many = (np.abs(fit(rule, count) - limit).mean() for count in (3, 256))
    assert many < min(0.06 if rule == "monte-carlo" else 1e-3, few / 3)
