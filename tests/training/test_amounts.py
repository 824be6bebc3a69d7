"""What a fit does changes in small steps as its rows grow."""

from itertools import pairwise

import numpy as np
import pytest

from itl_dist import InfiniteQuantileRegressor
from itl_dist.model.bases.network import NetworkNumbers
from itl_dist.training.amounts import Amounts
from itl_dist.training.effort import EFFORTS
from itl_dist.training.split import AT_RANDOM, BY_TIME


@pytest.mark.parametrize("effort", EFFORTS.values())
@pytest.mark.parametrize("split", [AT_RANDOM, BY_TIME])
@pytest.mark.parametrize("fields", [5, 300])
def test_no_amount_jumps_with_the_rows(effort, split, fields):
    each = [Amounts.of(int(rows), fields, effort, split) for rows in np.geomspace(1e3, 1e8, 400)]
    for few, more in pairwise(each):
        assert 0 <= few.first_trees - more.first_trees <= 3
        assert 0 <= more.rounds - few.rounds <= 1
        assert 0 <= few.members - more.members <= 1
        trained = (amounts.networks * amounts.network_training for amounts in (few, more))
        assert next(trained) == pytest.approx(next(trained), rel=0.06)
    assert (each[0].rounds, each[0].members) == (1, effort.members)
    assert (each[-1].rounds, each[-1].members) == (effort.rounds, 1)


def test_a_network_learns_from_every_number_of_a_wide_table():
    rng = np.random.default_rng(0)
    X, axes = rng.normal(size=(8000, 100)), rng.normal(size=(100, 2)) / 10
    middle = np.prod(X @ axes, axis=1)  # No column says anything by itself.
    y = middle + 0.1 * rng.normal(size=len(X))
    settings = {"kernel": "linear", "network_share": 1, "effort": "fast", "n_jobs": 1}
    model = InfiniteQuantileRegressor(**settings, network_training=2).fit(X[:7000], y[:7000])
    assert np.std(model.predict(X[7000:]) - middle[7000:]) < 0.4 * middle.std()


def test_a_plain_number_is_standardised_and_bounded_and_a_gap_is_its_mean():
    numbers = NetworkNumbers(np.array([0, 2]), np.array([1.0, 10.0]), np.array([2.0, 5.0]))
    X = np.array([[3, 99, np.nan], [-1e9, 99, 20]])
    assert numbers(X).tolist() == [[1, 0], [-4, 2]]


def test_trees_that_explain_little_are_kept_small():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(20_000, 4)), rng.normal(size=20_000)
    settings = {"kernel": "partition", "n_rounds": 2, "random_state": 0}
    faint, clear = (
        InfiniteQuantileRegressor(**settings).fit(X, size * X[:, 0] + noise).summary_["chosen"]
        for size in (0.1, 2)
    )
    assert 4 * faint["n_leaves"] < clear["n_leaves"]
