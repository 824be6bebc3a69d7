"""The solver against independent answers: a convex solver, and problems with known minima."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der
from sklearn.metrics.pairwise import rbf_kernel

from itl_dist import InfiniteQuantileRegressor
from itl_dist.training.solver import lbfgs

LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
MASSES = np.array([1.0, 2.0, 3.0, 2.0, 1.0]) / 9
RIDGE, SMOOTHING, BANDWIDTH, LEVEL_BANDWIDTH = 2e-3, 0.2, 0.4, 0.15


def root(gram):
    values, vectors = np.linalg.eigh(gram)
    return (vectors * np.sqrt(np.abs(values)))[:, values > 1e-12]


def convex_optimum(X, y, weight, crossing_penalty, bias_ridge):
    """The least objective, with h and ∂h/∂θ at the anchors, by the representer theorem."""
    gap = np.subtract.outer(LEVELS, LEVELS) / LEVEL_BANDWIDTH
    k = np.exp(-(gap**2) / 2)
    dk, ddk = k * gap / LEVEL_BANDWIDTH, k * (1 - gap**2) / LEVEL_BANDWIDTH**2
    phi = root(rbf_kernel(X, gamma=0.5 / BANDWIDTH**2))
    psi = root(np.block([[k, dk], [dk.T, ddk]]))
    W, b = cp.Variable((phi.shape[1], psi.shape[1])), cp.Variable((1, psi.shape[1]))
    both = (phi @ W + np.ones((len(X), 1)) @ b) @ psi.T
    h, slope = both[:, :5], both[:, 5:]
    u = np.tile(y[:, None], 5) - h
    pinball = cp.huber(u, SMOOTHING) / (4 * SMOOTHING) + u @ np.diag(LEVELS - 0.5) + SMOOTHING / 4
    crossing = cp.huber(cp.pos(-slope), SMOOTHING) / (2 * SMOOTHING)
    risk = weight / weight.sum() @ (pinball + crossing_penalty * crossing) @ MASSES
    norms = RIDGE * cp.sum_squares(W) + bias_ridge * cp.sum_squares(b)
    return cp.Problem(cp.Minimize(risk + norms / 2)).solve(cp.CLARABEL), h.value, slope.value


@pytest.mark.filterwarnings("ignore:level .* too few")
@pytest.mark.parametrize("crossing_penalty", [0.0, 0.3])
def test_the_exact_basis_reaches_the_convex_optimum(crossing_penalty):
    rng = np.random.default_rng(0)
    X, weight = rng.uniform(-1, 1, (25, 2)), rng.uniform(0.5, 2, 25)
    y = np.sin(3 * X[:, 0]) + X[:, 1] * rng.normal(size=25)
    y -= np.average(y, weights=weight)
    y /= np.sqrt(np.average(y**2, weights=weight))  # The scale on which the model is fitted.
    model = InfiniteQuantileRegressor(
        kernel="gaussian",
        basis="exact",
        metric="raw",
        bandwidth=BANDWIDTH,
        anchors=list(LEVELS),
        anchor_weights=list(MASSES),
        level_kernel="gaussian",
        level_bandwidth=LEVEL_BANDWIDTH,
        regularization=RIDGE,
        smoothing=SMOOTHING,
        crossing_penalty=crossing_penalty,
        target_transform="none",
        validation_fraction=0,
        tol=0,
        max_iter=3000,
    ).fit(X, y, weight)
    bias_ridge = model._model.task.ridges(RIDGE, np.ones(1))[1]
    value, h, slope = convex_optimum(X, y, weight, crossing_penalty, bias_ridge)
    assert model.summary_["solver"]["objective"][-1] == pytest.approx(value, rel=1e-6)
    assert_allclose(model.predict_raw(X, LEVELS), h, atol=1e-3)
    assert_allclose(model.predict_raw(X, LEVELS, derivative=True), slope, atol=1e-2)
    assert slope.min() < -1e-3  # So the penalty is at work at the optimum.


def run(function, start, tol=0.0, max_iter=1000):
    state = start if isinstance(start, lbfgs.State) else lbfgs.State.at(function, start, 0.1)
    return [state, *lbfgs.iterate(function, state, tol, max_iter)]


def valley(x):
    return 1 + rosen(x), rosen_der(x)


def test_lbfgs_follows_a_curved_valley():
    last = run(valley, np.array([-1.2, 1.0]))[-1]
    assert last.stop == "converged"
    assert_allclose(last.x, 1, atol=1e-5)
    assert (np.diff(last.values) <= 0).all()
    assert last.evaluations < 100


@pytest.mark.parametrize(("dtype", "error"), [("float32", 2e-2), ("float64", 1e-5)])
def test_lbfgs_solves_a_badly_scaled_quadratic(dtype, error):
    curvature = np.geomspace(1, 1000, 40).astype(dtype)
    last = run(lambda x: (1 + float(curvature @ x**2) / 2, curvature * x), np.ones(40, dtype))[-1]
    assert (last.stop, last.x.dtype) == ("converged", dtype)
    assert np.abs(last.x).max() < error
    assert last.evaluations < 400  # Steepest descent needs thousands.


def test_lbfgs_resumes_exactly():
    states = run(valley, np.zeros(6))
    resumed = run(valley, states[12])[-1]
    assert resumed.values == states[-1].values
    assert_array_equal(resumed.x, states[-1].x)


@pytest.mark.parametrize("wall", [np.inf, np.nan])
def test_lbfgs_steps_back_from_values_that_are_not_finite(wall):
    def barrier(x):
        return (100 * x[0] - np.log(x[0]) if x[0] > 0 else wall), 100 - 1 / x

    assert run(barrier, np.ones(1))[-1].x == pytest.approx(0.01, rel=1e-4)


def test_lbfgs_has_converged_when_only_rounding_is_left():
    def rough(x):
        """The start is a lucky low point, and all others are rounded up by 10%."""
        return 1 + x @ x + 0.1 * (x[0] != 0.2), 2 * x

    assert run(rough, np.array([0.2]))[-1].stop == "converged"


def test_lbfgs_says_why_it_stopped():
    capped = run(valley, np.zeros(6), max_iter=3)[-1]
    assert (capped.stop, len(capped.values)) == ("max_iter", 4)
    assert run(lambda x: (np.nan, x), np.ones(2))[-1].stop == "not_finite"
    assert run(lambda x: (x @ x, -1e9 * x), np.ones(2))[-1].stop == "line_search_failed"
    assert run(lambda x: (x @ x, 2 * x), np.zeros(2))[-1].stop == "converged"
    assert len(run(valley, np.zeros(6), tol=0.1)) < len(run(valley, np.zeros(6), tol=1e-6))
