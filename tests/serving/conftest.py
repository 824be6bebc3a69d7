import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pandas as pd
import pytest

from itl_dist import InfiniteQuantileRegressor
from itl_dist.serving.app import create_app
from itl_dist.serving.follower import Follower
from itl_dist.serving.server import http_server, listen


@contextmanager
def _client(follower, token=None):
    with (
        listen("127.0.0.1", 0) as listener,
        ThreadPoolExecutor(2) as pool,
        ThreadPoolExecutor(1) as costly,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = http_server(create_app(follower, token, pool, costly))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve(tmp_path):
    """Starts a real server on loopback for a follower or an estimator, and gives its client."""

    def start(served, token=None):
        if not isinstance(served, Follower):
            served.save(tmp_path / "model.zarr")
            served = Follower(str(tmp_path / "model.zarr"))
        return stack.enter_context(_client(served, token))

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def sales():
    """Inputs of every kind, some of them missing, and a target."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"price": rng.random(300), "store": rng.choice(["A", "é", "7"], 300)})
    X["promo"] = rng.random(300) < 0.5
    X["day"] = pd.date_range("2024-03-25", periods=300, freq="5h", tz="Europe/Paris")
    y = X["price"] + X["promo"] + (X["store"] == "7") + rng.normal(0, 0.1, 300)
    X.loc[3, "price"], X.loc[4, "store"], X.loc[5, "day"] = np.nan, None, pd.NaT
    return X, y


@pytest.fixture(scope="session")
def quantiles(sales):
    model = InfiniteQuantileRegressor(kernel="laplace", n_centers=16, validation_fraction=0)
    return model.fit(*sales)


@pytest.fixture(scope="session")
def stored(quantiles, tmp_path_factory):
    quantiles.save(path := tmp_path_factory.mktemp("served") / "model.zarr")
    return str(path)


@pytest.fixture(scope="session")
def client(stored):
    with _client(Follower(stored)) as client:
        yield client


@pytest.fixture
def row():
    return {"price": 0.5, "store": "A", "promo": True, "day": "2024-04-02T10:00:00"}
