import numpy as np
import pandas as pd
import pytest

from itl_dist import InfiniteQuantileRegressor


@pytest.fixture(scope="session")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(300), "shop": rng.choice(["a", "é", "nan"], 300)})
    frame["size"] = rng.choice(["S", "L"], 300)
    return frame.assign(y=frame["x"] + rng.normal(0, 0.1, 300))


@pytest.fixture(scope="session")
def old(frame):
    estimator = InfiniteQuantileRegressor(kernel="laplace", n_centers=16, validation_fraction=0)
    return estimator.fit(frame.drop(columns="y"), frame["y"])


@pytest.fixture(scope="session")
def new(frame):
    estimator = InfiniteQuantileRegressor(kernel="partition", n_trees=2, validation_fraction=0)
    return estimator.fit(frame[["x"]], frame["y"] + 5)
