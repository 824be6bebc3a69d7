import numpy as np
import pandas as pd
import pytest

from itl_dist import InfiniteCostClassifier, InfiniteOneClassSVM, InfiniteQuantileRegressor

PRICE, SHOP, TARGET = r"price $\frac$", "<b>店</b>", "sales $_$"
SHOPS = ["a $^$", "<script>alert(1)</script>", "bell\x07 & co"]
CHEAP = {"kernel": "laplace", "n_centers": 24, "regularization": 1e-3, "n_jobs": 1}


@pytest.fixture(scope="session")
def sales():
    """Inputs and a target whose names and values look like markup and mathematics."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            PRICE: random.random(600),
            SHOP: random.choice(SHOPS, 600),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600) * 6, "h"),
        }
    )
    return X, (4 * X[PRICE] + random.normal(size=600)).rename(TARGET)


@pytest.fixture(scope="session")
def quantiles(sales):
    return InfiniteQuantileRegressor(**CHEAP).fit(*sales)


@pytest.fixture(scope="session")
def costs(sales):
    return InfiniteCostClassifier(**CHEAP).fit(sales[0], sales[1] > 2)


@pytest.fixture(scope="session")
def level_sets(sales):
    return InfiniteOneClassSVM(**CHEAP).fit(sales[0])
