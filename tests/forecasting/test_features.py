"""The parts of the features, against answers that are known in closed form."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest, norm

from itl_dist.compute.smoothing import OUTPUTS, RATES, local_forecasts
from itl_dist.forecasting.features.scaling import from_roots, scaled


def local(values, steps, seasons=(1, 0, 0)):
    """By name, the outputs for one series with no peers."""
    fits, rows = np.tile([0, 0, len(values)], (len(steps), 1)), np.array([values], float)
    found = local_forecasts(
        rows, rows, fits, steps, 5000, np.array(seasons, float), len(steps), 0.0
    )
    return dict(zip(OUTPUTS, found, strict=True))


def test_each_level_is_that_of_exponential_smoothing():
    values = np.tile(np.random.default_rng(0).normal(50, 5, 70), 8)  # Its eighths have one mean.
    found = local(values, np.array([1]))
    for rate in RATES[RATES > 0.05]:
        expected = pd.Series(values).ewm(alpha=rate, adjust=False).mean().iloc[-1]
        assert found["forecast"] + found[f"level at rate {rate:g}"] == pytest.approx(expected)


@pytest.mark.parametrize(("seasons", "period"), [((7, 0, 0), 7), ((1, 0, 12), 12)])
@pytest.mark.parametrize("multiplies", [True, False])
def test_a_line_with_a_season_goes_on_across_gaps(seasons, period, multiplies):
    t = np.arange(20 * period + 9)
    line, wave = 200 + 0.5 * t, np.sin(2 * np.pi * t / period)
    values = line * (1 + 0.3 * wave) if multiplies else 40 * wave - line
    past = np.where(np.isin(t, [30, 31, 100]), np.nan, values)[:-9]
    assert_allclose(local(past, np.arange(1, 10), seasons)["forecast"], values[-9:], rtol=0.01)


def test_the_error_of_a_random_walk_grows_as_the_root_of_the_step():
    walks = np.random.default_rng(0).normal(size=(40, 600)).cumsum(axis=1) - 1000
    errors = np.mean([local(walk, np.arange(1, 17))["error"] for walk in walks], axis=0)
    assert_allclose(errors, np.sqrt(np.arange(1, 17) * 2 / np.pi), rtol=0.1)


@pytest.mark.parametrize("base", [0.2, 1.5, 300])
def test_counts_that_follow_their_scale_become_standard_normal_and_come_back(base):
    rng, scale = np.random.default_rng(0), np.array(0.7)
    y = np.rint(from_roots(base + scale * norm.rvs(size=5000, random_state=rng))).clip(0)
    u = scaled("counts", y, np.array(base), scale, rng.random(len(y)))
    assert kstest(u, "norm").pvalue > 0.01
    assert_array_equal(np.rint(from_roots(base + scale * u)).clip(0), y)
