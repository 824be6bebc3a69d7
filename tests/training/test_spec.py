"""Settings become a spec, which can be recorded, checked and extended."""

from dataclasses import dataclass

import numpy as np
import pytest

from itl_dist import InfiniteQuantileRegressor, ItlError, ItlWarning, load
from itl_dist.model.bases.dense import LinearBasis
from itl_dist.training import limits
from itl_dist.training.builders import PARTS
from itl_dist.training.builders.base import Part
from itl_dist.training.builders.metric import embedding

RNG = np.random.default_rng(0)
X = RNG.lognormal(size=(300, 2))
Y = X[:, 0] ** 0.8 * RNG.lognormal(0, 0.15, 300)


def test_a_new_part_needs_one_class_and_one_entry(monkeypatch, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class RankPart(Part):
        def build(self, context):
            return LinearBasis(embedding(context, "rank"), context.rows.X.shape[1])

    monkeypatch.setitem(PARTS, "ranks", RankPart)
    InfiniteQuantileRegressor(kernel="ranks").fit(X, Y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.summary_["chosen"]["kernel"] == "ranks"
    assert model.score(X, Y) > 0.5


def test_the_choices_of_a_linear_kernel_rebuild_its_model():
    tuned = InfiniteQuantileRegressor(target_transform="log").fit(X, Y)
    chosen = tuned.summary_["chosen"]
    assert chosen["kernel"] == "linear"
    again = InfiniteQuantileRegressor(**chosen, validation_fraction=0).fit(X, Y)
    np.testing.assert_allclose(again.predict_raw(X), tuned.predict_raw(X), rtol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_leaves": 300},
        {"n_trees": 10, "n_leaves": 100, "level_kernel": "identity", "n_anchors": 64},
    ],
)
def test_the_memory_guard_counts_default_trees_and_every_level_feature(monkeypatch, settings):
    monkeypatch.setattr(limits, "machine_memory", lambda: 4_000_000)
    with pytest.raises(ItlError, match=r"n_trees=\d+ with n_leaves=\d+ would need"):
        InfiniteQuantileRegressor(kernel="partition", **settings).fit(X, Y)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "linear", "n_trees": 5},
        {"kernel": "partition", "bandwidth": 2.0},
        {"kernel": "partition", "basis": "fourier"},
        {"kernel": "laplace", "basis": "exact", "n_centers": 9},
        {"kernel": "linear", "level_kernel": "identity", "level_bandwidth": 0.1},
        {"kernel": "linear", "anchors": [0.1, 0.9], "n_anchors": 7},
        {"n_leaves": 5},  # So few rows get no trees.
    ],
)
def test_a_setting_with_no_effect_gets_a_notice(settings):
    with pytest.warns(ItlWarning, match=f"{list(settings)[-1]}=.* has no effect"):
        InfiniteQuantileRegressor(**settings, validation_fraction=0).fit(X[:60], Y[:60])


@pytest.mark.filterwarnings("error")
def test_settings_that_act_get_no_notice():
    settings = {"kernel": "spread+linear", "n_trees": 3, "metric": "raw", "level_bandwidth": 2.0}
    assert InfiniteQuantileRegressor(**settings, validation_fraction=0).fit(X, Y).n_iter_ > 1
