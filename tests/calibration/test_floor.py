"""The chance of a claim is set right where the kernel model misjudges it."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from itl_dist import InfiniteQuantileRegressor
from itl_dist.model.steps.shapes import FloorShift


def test_the_floor_shift_brings_the_chances_of_a_claim_closer_to_the_truth():
    rng = np.random.default_rng(0)
    X = rng.random((20_000, 1))
    chance = 0.01 + 0.3 * X[:, 0] ** 3
    y = (rng.random(len(X)) < chance) * rng.exponential(size=len(X))
    settings = {"kernel": "linear", "regularization": 0.1, "effort": "fast", "n_jobs": 1}
    model = InfiniteQuantileRegressor(**settings).fit(X, y)._model
    at = [type(step) for step in model.steps].index(FloorShift)

    def error(steps):
        curves = replace(model, steps=steps).curves(X)
        return np.abs(ndtr(-curves.floor_exit(model.task.scale.floor)) - chance).mean()

    assert error(model.steps[: at + 1]) < 0.7 * error(model.steps[:at])
