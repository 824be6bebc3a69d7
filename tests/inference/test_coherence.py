"""Every method of a fitted model tells the same story as `predict`."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist import InfiniteQuantileRegressor, ItlError

pytestmark = pytest.mark.filterwarnings("ignore:level .* has too few")

CHEAP = {"kernel": "laplace", "n_centers": 16, "regularization": 1e-3, "n_jobs": 1}
TARGETS = {
    "heavy tails": lambda x, random: 3 * x + random.standard_t(4, len(x)),
    "counts": lambda x, random: random.poisson(0.5 + 4 * x),
    "zeros": lambda x, random: (random.random(len(x)) < x) * random.gamma(2, size=len(x)),
    "capped": lambda x, random: np.clip(random.normal(x, 0.4), 0, 1),
    "few values": lambda x, random: np.array([1, 2.5, 10])[random.binomial(2, x)],
}
LEVELS = (np.arange(100_000) + 0.5) / 100_000


@pytest.fixture(scope="module", params=TARGETS)
def case(request):
    random = np.random.default_rng(0)
    X = random.random((600, 1))
    y = TARGETS[request.param](X[:, 0], random)
    model = InfiniteQuantileRegressor(**CHEAP).fit(X, y)
    return model, X[:12], y[:12], model.predict(X[:12], LEVELS)


@pytest.fixture(scope="module")
def model():
    X = np.random.default_rng(0).random((100, 2))
    return InfiniteQuantileRegressor(**CHEAP, validation_fraction=0).fit(X[:, :1], X.sum(axis=1))


def test_cdf_is_the_share_of_levels_that_answer_at_most_y(case):
    model, X, y, answers = case
    asked = np.c_[y, y - 0.3, answers[:, ::9000]]
    shares = (answers[:, None, :] <= asked[:, :, None]).mean(axis=2)
    assert_allclose(model.cdf(X, asked), shares, atol=1e-5)
    assert_allclose(model.cdf(X, y), shares[:, 0], atol=1e-5)
    assert_allclose(model.cdf(X, 1), (answers <= 1).mean(axis=1), atol=1e-5)


def test_integrals_are_averages_of_predict(case):
    model, X, y, answers = case
    miss = y[:, None] - answers
    tails = np.c_[answers[:, 20_000:].mean(axis=1), answers[:, 90_000:].mean(axis=1)]
    assert_allclose(model.predict_mean(X), answers.mean(axis=1), atol=3e-4)
    assert_allclose(model.crps(X, y), 2 * (miss * (LEVELS - (miss < 0))).mean(axis=1), atol=3e-4)
    assert_allclose(model.expected_shortfall(X, [0.2, 0.9]), tails, atol=2e-3)
    counts = np.arange(1, 13) * 5000
    lower = [row[:count].mean() for row, count in zip(answers, counts, strict=True)]
    assert_allclose(
        model.expected_shortfall(X, counts[:, None] / 1e5, "lower")[:, 0], lower, atol=3e-3
    )


def test_far_tails_stay_finite_and_ordered(case):
    model, X, _, _ = case
    far = np.array([1e-12, 1e-4, 0.5, 1 - 1e-4, 1 - 1e-12])
    lower, upper = (model.expected_shortfall(X, far, tail) for tail in ("lower", "upper"))
    assert np.isfinite([lower, upper]).all()
    assert (np.diff([lower, model.predict(X, far), upper], axis=0) >= 0).all()


def test_intervals_and_samples(case):
    model, X, y, _ = case
    assert_array_equal(model.predict_interval(X, 0.5), model.predict(X, [0.25, 0.75]))
    draws = model.sample(X, 20_000, random_state=0)
    assert_allclose((draws <= y[:, None]).mean(axis=1), model.cdf(X, y), atol=0.015)


def test_draws_follow_the_seed_and_differ_between_equal_rows(model):
    X = np.full((20_000, 1), 0.5)
    draws = model.sample(X, 1, random_state=3)
    assert_array_equal(model.sample(X, 1, random_state=3), draws)
    assert len(np.unique(np.r_[draws, model.sample(X, 1, np.random.default_rng(3))])) > 39_000


def test_dask_rows_stay_lazy(model):
    X = np.linspace(0, 1, 40)[:, None]
    lazy, y = da.from_array(X, (15, 1)), X[:, 0] + 0.4
    for method, argument in [("cdf", y), ("crps", y), ("expected_shortfall", 0.8), ("cdf", 1.0)]:
        answer = getattr(model, method)(lazy, argument)
        assert isinstance(answer, da.Array)
        assert_allclose(answer.compute(), getattr(model, method)(X, argument))
    assert_allclose(model.cdf(lazy, da.from_array(y, 7)).compute(), model.cdf(X, y))
    assert_allclose(model.predict_interval(lazy).compute(), model.predict_interval(X))
    draws = model.sample(da.full((40, 1), 0.5, chunks=10), 2)
    assert len(np.unique(draws.compute())) > 70
    assert_array_equal(draws.compute(), draws.compute())


def test_no_rows(model):
    X = np.empty((0, 1))
    answers = model.predict_mean(X), model.crps(X, []), model.cdf(X, 1), model.sample(X, 3)
    assert [it.shape for it in answers] == [(0,), (0,), (0,), (0, 3)]


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("predict_interval", [90], "coverage must be strictly between 0 and 1"),
        ("cdf", [[1, 2, 3]], "2 rows"),
        ("cdf", ["many"], "y must hold numbers"),
        ("cdf", [None], "y must hold numbers"),
        ("crps", [np.ones((2, 2))], "shape"),
        ("sample", [0], "n_samples"),
        ("sample", [1, "seed"], "random_state"),
        ("expected_shortfall", [0.5, "left"], "tail must be"),
        ("expected_shortfall", [1.0], "out of range"),
    ],
)
def test_bad_arguments_are_named(model, method, arguments, cause):
    with pytest.raises(ItlError, match=cause):
        getattr(model, method)(np.zeros((2, 1)), *arguments)


def test_m_quantiles_are_no_distribution():
    X = np.random.default_rng(0).random((40, 1))
    model = InfiniteQuantileRegressor(**CHEAP, huber=True, validation_fraction=0).fit(X, X[:, 0])
    calls = {"predict_mean": [], "predict_interval": [], "sample": [], "expected_shortfall": [0.5]}
    for method, arguments in (calls | {it: [X[:, 0]] for it in ("cdf", "crps")}).items():
        with pytest.raises(ItlError, match=f"{method} needs quantiles, but huber=True"):
            getattr(model, method)(X, *arguments)


def test_mostly_zero_targets_with_default_settings():
    random = np.random.default_rng(0)
    X, y = random.random((4000, 1)), (random.random(4000) > 0.7) * random.exponential(size=4000)
    model = InfiniteQuantileRegressor(bounds=(0, None), n_jobs=1).fit(X[:2000], y[:2000])
    for _ in ("as fitted", "calibrated"):
        assert not model.predict(X, [0.001, 0.3, 0.55]).any()
        assert model.predict(X, 0.9).mean() == pytest.approx(np.log(3), abs=0.15)
        assert model.cdf(X, 0).mean() == pytest.approx(0.7, abs=0.03)
        assert model.predict_mean(X[:300]).mean() == pytest.approx(0.3, abs=0.04)
        assert model.sample(X, 50, 0).min() == model.predict_interval(X, 0.99).min() == 0
        model.calibrate(X[2000:], y[2000:])
