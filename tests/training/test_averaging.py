"""Small sets: members and networks averaged in one model, and wide tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from itl_dist import InfiniteOneClassSVM, InfiniteQuantileRegressor, ItlError, ItlWarning
from itl_dist.training.averaging.members import average, members_of
from tests.training.test_rounds import LEVELS, excess, world

X, Y, _ = world(2500, 1)


@pytest.fixture(scope="module")
def tuned():
    return InfiniteQuantileRegressor(validation_fraction=0.3, n_jobs=1).fit(X, Y)


def test_a_network_is_added_where_it_pays(tuned):
    chosen = tuned.summary_["chosen"]
    alone = InfiniteQuantileRegressor(**chosen | {"network_share": 0}, n_jobs=1).fit(X, Y)
    assert chosen["network_share"] > 0
    assert excess(tuned) < 0.9 * excess(alone)


def test_the_recorded_choices_rebuild_an_average_on_any_threads(tuned):
    again = InfiniteQuantileRegressor(**tuned.summary_["chosen"], validation_fraction=0.3, n_jobs=3)
    assert_allclose(again.fit(X, Y).predict_raw(X, LEVELS), tuned.predict_raw(X, LEVELS), atol=2e-3)


def test_members_beat_one_and_make_one_model():
    settings = {"kernel": "partition", "n_trees": 10, "n_leaves": 60, "validation_fraction": 0}
    one, four = (InfiniteQuantileRegressor(**settings, n_members=k).fit(X, Y) for k in (1, 4))
    assert excess(four) < 0.95 * excess(one)
    model = four._model.kernel
    rows, members = four._model.background, members_of(model)
    assert_allclose(members[0].coefficients, one._model.kernel.coefficients, atol=1e-6)
    mean = np.mean([member.raw(rows, LEVELS) for member in members], axis=0)
    assert_allclose(average(members, [0.25] * 4).raw(rows, LEVELS), mean, atol=1e-5)
    assert_allclose(model.raw(rows, LEVELS), mean, atol=1e-5)


@pytest.mark.parametrize("given", [{"kernel": "partition"}, {"n_trees": 5}])
def test_a_kernel_given_by_hand_gets_nothing_more(given):
    settings = {"effort": "thorough", "max_iter": 3, "validation_fraction": 0.5, "n_leaves": 4}
    with pytest.warns(ItlWarning, match="max_iter"):
        model = InfiniteQuantileRegressor(**given, **settings).fit(X[:1200], Y[:1200])
    assert len(model._model.kernel.basis.parts) == len(
        model.summary_["chosen"]["kernel"].split("+")
    )


def test_bad_and_idle_requests_are_named():
    with pytest.raises(ItlError, match=r"effort='hard'.*'fast', 'normal' or 'thorough'"):
        InfiniteQuantileRegressor(effort="hard").fit(X, Y)
    with pytest.warns(ItlWarning, match="network_share=0.5 has no effect"):
        InfiniteOneClassSVM(network_share=0.5).fit(X[:200])


def test_a_wide_table_finds_its_columns_and_keeps_its_coverage():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(1200, 1500))
    y = 2 * wide[:, 700] - wide[:, 1400] + 0.5 * rng.normal(size=1200)
    model = InfiniteQuantileRegressor(n_jobs=1).fit(wide[:200], y[:200])
    low, middle, high = model.predict(wide[200:], LEVELS).T
    assert np.std(middle - y[200:]) < 0.45 * y.std()
    assert np.mean((low < y[200:]) & (y[200:] < high)) == pytest.approx(0.8, abs=0.1)
