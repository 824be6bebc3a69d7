"""The choices of a fit in rounds, given back as settings, grow the same model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier

from itl_dist import InfiniteQuantileRegressor
from itl_dist.estimators import ESTIMATORS
from tests.fixtures.models import count_as_large

pytestmark = pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")

TIMED = {"time_column": "day"}


def table(effects, rows=4000):
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, rows))
    code, days = rng.integers(0, 40, rows), rng.integers(0, 700, rows)
    X, y = pd.DataFrame({"a": a, "b": b, "c": c}), 0.2 * (0.5 + a) * rng.normal(size=rows)
    if "waves" in effects:
        y += np.sin(7 * a) * np.sin(7 * b)
    if "steps" in effects:
        y += 2 * (a > 0.5) + (b > 0.3) * (c > 0.6)
    if "codes" in effects:
        X["code"], y = code, y + rng.normal(size=40)[code]
    if "trend" in effects:
        X["day"], y = pd.Timestamp("2021-01-01") + pd.to_timedelta(days, "D"), y + days / 200
        X["born"] = pd.Timestamp("1980-01-01") + pd.to_timedelta(rng.integers(0, 9000, rows), "D")
    return X, y


@pytest.mark.parametrize(
    ("family", "effects", "settings"),
    [
        ("quantile", "waves", {}),  # A network replaces the trees.
        ("quantile", "steps codes", {}),  # A network is dropped, and more trees follow.
        ("quantile", "noise", {}),
        ("quantile", "steps trend", {"effort": "fast"}),  # One of two times has a trend.
        ("quantile", "waves trend codes", TIMED),
        ("quantile", "steps trend", TIMED | {"effort": "thorough"}),
        ("expectile", "steps codes waves", {}),
        ("cost", "steps codes", {}),  # The last solve moves λ.
        ("cost", "waves trend", TIMED),
        ("svr", "waves", {"n_centers": 50}),
    ],
)
def test_the_choices_of_rounds_rebuild_the_model(monkeypatch, family, effects, settings):
    count_as_large(monkeypatch)
    first, (X, y) = ESTIMATORS[family](**settings, n_jobs=1), table(effects)
    y = y > np.median(y) if is_classifier(first) else y
    chosen = first.fit(X, y).summary_["chosen"]
    again = ESTIMATORS[family](**settings | chosen, n_jobs=1).fit(X, y)
    assert chosen["n_rounds"] >= 1
    assert again.summary_["chosen"] == chosen
    assert_array_equal(again.predict_raw(X), first.predict_raw(X))
    assert_array_equal(again.predict(X), first.predict(X))


def test_the_choices_beside_a_given_kernel_find_no_codes():
    X, y = table("steps codes", 1000)
    first = InfiniteQuantileRegressor(kernel="partition", effort="fast", n_jobs=1).fit(X, y)
    again = InfiniteQuantileRegressor(**first.summary_["chosen"], n_jobs=1).fit(X, y)
    assert_array_equal(again.predict_raw(X), first.predict_raw(X))
