"""Shapes, means and far tails, against distributions that are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import genpareto

from itl_dist import InfiniteExpectileRegressor, InfiniteQuantileRegressor
from itl_dist.calibration.tails import fit_pareto

pytestmark = pytest.mark.filterwarnings("ignore:level 0.99999 has too few")

RNG = np.random.default_rng(0)
X = RNG.random((40_000, 2))
CHANCE, SIZE = 0.05 + 0.3 * X[:, 0], 100 * (1 + X[:, 1])
SEVERITY = genpareto(0.4)
CLAIMS = (RNG.random(len(X)) < CHANCE) * SIZE * SEVERITY.rvs(len(X), random_state=RNG)


@pytest.fixture(scope="module")
def model():
    return InfiniteQuantileRegressor(effort="fast", n_jobs=1).fit(X, CLAIMS)


@pytest.mark.parametrize("shape", [0.0, 0.3, 0.6])
def test_the_pareto_fit_is_scipys(shape):
    excess = genpareto(shape, scale=3).rvs(2000, random_state=0)
    expected, _, scale = genpareto.fit(excess, floc=0)
    assert_allclose(fit_pareto(excess, np.ones(2000)), [expected, scale], atol=0.005)


def test_means_add_up_among_low_and_high_risks(model):
    expectile = InfiniteExpectileRegressor(effort="fast", n_jobs=1).fit(X, CLAIMS)
    truth = CHANCE * SIZE * SEVERITY.mean()
    third = np.searchsorted(np.quantile(truth, [1 / 3, 2 / 3]), truth[:12_000])
    for means in (model.predict_mean(X[:12_000]), expectile.predict(X[:12_000])):
        assert means.mean() == pytest.approx(CLAIMS.mean(), rel=0.025)
        misses = np.abs(np.bincount(third, means) / np.bincount(third, truth[:12_000]) - 1)
        # The lowest third has some 150 held-out claims, whose total has a standard error of 18%.
        assert (misses < [0.3, 0.2, 0.2]).all()


def test_the_tail_is_as_heavy_as_the_datas_and_all_answers_agree(model):
    rows, levels = X[:300], np.array([0.999, 0.99999])
    truth = SIZE[:300, None] * SEVERITY.isf((1 - levels) / CHANCE[:300, None])
    quantiles = model.predict(rows, levels)
    assert_allclose(np.log(quantiles / truth).mean(axis=0), 0, atol=0.4)
    assert_allclose(model.cdf(rows, quantiles), np.tile(levels, (300, 1)), atol=1e-7)
    draws = model.sample(rows, 4000, 0)
    beyond = draws > quantiles[:, :1]
    assert beyond.mean() == pytest.approx(0.001, rel=0.15)
    assert draws[beyond].mean() == pytest.approx(
        model.expected_shortfall(rows, 0.999).mean(), rel=0.15
    )
    assert draws.max() > CLAIMS.max()


def test_a_normal_target_gets_no_heavy_tail():
    y = X[:20_000, 0] + RNG.normal(size=20_000)
    model = InfiniteQuantileRegressor(effort="fast", n_jobs=1).fit(X[:20_000], y)
    with pytest.warns(UserWarning, match="too few"):
        assert np.mean(model.predict(X[:200], 1 - 1e-6) - X[:200, 0]) == pytest.approx(4.75, abs=1)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_two_modes_stay_apart(seed):
    rng = np.random.default_rng(seed)
    y = 6 * X[:6000, 1] + np.where(rng.random(6000) < 0.3 + 0.4 * X[:6000, 0], 4, -4)
    model = InfiniteQuantileRegressor(n_jobs=1).fit(X[:6000], y + rng.normal(0, 0.4, 6000))
    draws = model.sample(X[6000:7000], 50, 0) - 6 * X[6000:7000, 1:]
    assert np.mean(np.abs(draws) < 2.4) < 0.07


def test_a_target_with_a_hard_limit_gets_no_tail_past_it():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(20_000) < 0.03 * X[:20_000, 0], rng.uniform(0, 20, 20_000), 0)
    y = np.minimum(y + rng.uniform(0, 0.1 + 19 * X[:20_000, 1] ** 4), rng.uniform(19, 20, 20_000))
    model = InfiniteQuantileRegressor(effort="fast", n_jobs=1).fit(X[:20_000], y)
    assert np.quantile(model.predict(X[20_000:22_000], 0.999), 0.9) < 30


def claims_by_day(seed, rows, chance):
    rng = np.random.default_rng(seed)
    day, risk = rng.integers(730, size=rows), rng.random(rows)
    y = (rng.random(rows) < chance * (0.5 + risk)) * np.exp(6 + 1.2 * rng.normal(size=rows))
    return np.c_[day, risk], y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [InfiniteQuantileRegressor, InfiniteExpectileRegressor])
def test_means_add_up_with_a_time_column(kind, seed):
    rows, y = claims_by_day(seed, 8000, 0.07)
    model = kind(time_column=0, effort="fast", n_jobs=1).fit(rows, y)
    means = getattr(model, "predict_mean", model.predict)(rows)
    assert means.sum() == pytest.approx(y.sum(), rel=0.03)


def test_means_still_follow_a_real_drift():
    rows, y = claims_by_day(0, 20_000, 0.3)
    y *= np.where(rows[:, 0] > 600, 2, 1)
    model = InfiniteQuantileRegressor(time_column=0, effort="fast", n_jobs=1).fit(rows, y)
    later = model.predict_mean(np.c_[np.full(1000, 735), rows[:1000, 1]])
    assert later.mean() == pytest.approx(2 * 0.3 * np.exp(6 + 1.2**2 / 2), rel=0.15)
