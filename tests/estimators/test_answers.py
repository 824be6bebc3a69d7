"""What a quantile model answers: the truth where it is known, in order, on any scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from itl_dist import InfiniteQuantileRegressor, InfiniteSVR, ItlError, ItlWarning
from itl_dist.inference.predictor import ANSWERED_ROWS

pytestmark = pytest.mark.filterwarnings("ignore:level .* too few")

LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
CHEAP = {"kernel": "partition+laplace", "n_trees": 8, "n_centers": 32, "validation_fraction": 0}


def truth(X, z):
    return 2 * np.sin(2 * X[:, :1]) + (0.3 + 0.5 * np.abs(X[:, 1:2])) * z


def simulate(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 3))
    return X, truth(X, rng.normal(size=(rows, 1)))[:, 0]


@pytest.fixture(scope="module")
def small():
    """The default model of 200 noisy rows, with a gap in the middle of its first column."""
    X, y = simulate(200)
    X[:, 0] += np.sign(X[:, 0])
    return InfiniteQuantileRegressor().fit(X, y)


def test_the_default_model_recovers_known_quantiles():
    model, (X, y) = InfiniteQuantileRegressor().fit(*simulate(6000)), simulate(20_000, seed=1)
    found, expected = model.predict(X, LEVELS), truth(X, ndtri(LEVELS))
    assert np.abs(found - expected).mean() < 0.13  # The noise has a deviation of 0.8.
    assert_allclose((y[:, None] <= found).mean(axis=0), LEVELS, atol=0.025)
    assert np.corrcoef(np.ptp(found, axis=1), np.ptp(expected, axis=1))[0, 1] > 0.9
    assert model.summary_["solver"]["stop"] == "converged"


@pytest.mark.parametrize("reach", [0.3, 1, 100, 1e30, 1e300])
def test_answers_never_cross(small, reach):
    levels = np.r_[1e-300, 1e-9, np.arange(1, 1000) / 1000, 1 - 1e-16]
    answers = small.predict(reach * simulate(300, seed=1)[0], levels)
    assert np.isfinite(answers).all()
    assert (np.diff(answers) >= 0).all()


def test_an_answer_does_not_depend_on_the_other_levels(small):
    X, levels = 3 * simulate(50, seed=1)[0], np.arange(1, 100) / 100
    order, together = np.random.default_rng(0).permutation(99), small.predict(X, levels)
    assert_array_equal(small.predict(X, 0.01), together[:, 0])
    assert_array_equal(small.predict(X, levels[order]), together[:, order])
    assert_array_equal(small.predict(X), together[:, 49])


def test_an_answer_does_not_depend_on_the_other_rows(small):
    X = simulate(2 * ANSWERED_ROWS + 3, seed=1)[0]
    levels = np.random.default_rng(0).uniform(0.1, 0.9, (len(X), 2))
    some = [0, ANSWERED_ROWS - 1, ANSWERED_ROWS, len(X) - 1]
    alone = [small.predict(X[[i]], levels[i])[0] for i in some]
    assert_array_equal(small.predict(X, levels)[some], alone)


@pytest.mark.parametrize("tuned", [False, True])
def test_answers_follow_the_scale_of_the_target(tuned):
    X, y = simulate(400)
    model = InfiniteQuantileRegressor(**CHEAP)
    if tuned:
        model.set_params(validation_fraction=0.5)
    expected = model.fit(X, y).predict(X, LEVELS)
    for factor, shift in (1e-6, -1e-3), (1e6, -1e9):
        found = model.fit(X, factor * y + shift).predict(X, LEVELS)
        assert_allclose((found - shift) / factor, expected, atol=0.02)


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        (0, "out of range"),
        ([0.5, 1], "out of range"),
        (np.nan, "out of range"),
        ("median", "must be numbers"),
        ([], "shape"),
        (np.full((2, 2, 2), 0.5), "shape"),
        (np.full((3, 1), 0.5), "2 rows, but 3"),
        (np.full(100_001, 0.5), "more than the 100,000"),
    ],
)
def test_unusable_levels_are_refused(small, levels, message):
    with pytest.raises(ItlError, match=message):
        small.predict(np.zeros((2, 3)), levels)


def test_a_level_beyond_the_data_gets_a_notice_at_the_line_that_asked(small):
    with pytest.warns(ItlWarning, match="extrapolated") as notices:
        small.predict(np.zeros((1, 3)), 0.001)
    assert notices[0].filename == __file__


@pytest.mark.parametrize(
    ("kind", "name"),
    [(InfiniteQuantileRegressor, "monotone_constraints"), (InfiniteSVR, "monotonic_cst")],
)
def test_constraints_that_do_not_apply_are_refused_not_ignored(kind, name):
    with pytest.raises(TypeError, match=name):
        kind(**{name: [1]})
    with pytest.raises(ValueError, match=name):
        kind().set_params(**{name: [1]})
