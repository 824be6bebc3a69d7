"""The share of rows whose curves cross before rearrangement."""

import numpy as np
import pyarrow as pa
import pytest

from itl_dist import InfiniteExpectileRegressor, InfiniteQuantileRegressor
from itl_dist._util.progress import Monitor
from itl_dist.data.sources.memory import TableSource
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.score import evaluate


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
@pytest.mark.parametrize("kind", [InfiniteQuantileRegressor, InfiniteExpectileRegressor])
def test_the_raw_share_counts_the_rows_on_which_predict_raw_falls(kind):
    rng = np.random.default_rng(0)
    x = rng.random(300)
    model = kind(kernel="linear", regularization=1e-6, level_weights=[1.0])
    model.fit(pa.table({"x": x}), x * rng.normal(size=300))
    # The spread is proportional to x, so straight curves cross where x is negative.
    new = pa.table({"x": np.linspace(-1, 1, 200), "target": np.zeros(200)})
    scores = evaluate(model._stored(), TableSource(new), ThreadExecutor(1), Monitor())
    falls = (np.diff(model.predict_raw(new, scores["levels"])) < 0).any(axis=1)
    assert 0.2 < falls.mean() < 0.8
    assert scores["raw_crossing_share"] == pytest.approx(falls.mean())
    assert scores["crossing_share"] == 0
    assert model.summary_["held_out"]["raw_crossing_share"] < falls.mean()
