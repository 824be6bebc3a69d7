"""A warm start ends where a cold fit would, or gives way to one."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import norm

from itl_dist.data.sources.memory import TableSource
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.training.warm import MAX_GENERATIONS, NEW_ROWS
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.retrain.row_masks import MaskedSource, RowFlags
from itl_dist.workflows.train import plan, train
from tests.fixtures.project import CHEAP, Listener, sales

LEVELS = np.array([0.1, 0.5, 0.9])
OLD, GROWN, TEST = sales(2100)[:2000], sales(2100), sales(300, seed=7)


def fitted(frame, previous=None, new=None, **model):
    config, log = Config.read(None, data={"target": "units"}, model=CHEAP | model), Listener()
    source = TableSource(pa.Table.from_pandas(frame, preserve_index=False))
    job = plan(config, source, ThreadExecutor(1), log)
    if new is not None:
        flags = RowFlags(len(frame))
        flags.put(np.flatnonzero(new), True)
        job = replace(job, source=MaskedSource(source, {NEW_ROWS: flags}, ""))
    return train(config, job, previous=previous), log


def quantiles(model, frame=TEST):
    X = model.encoder.encode(pa.Table.from_pandas(frame))[0]
    return model.task.answer(model.curves(X), LEVELS)


def scaled(frame, factor, shift):
    return frame.assign(units=factor * frame["units"] + shift)


@pytest.fixture(scope="module")
def previous():
    return fitted(OLD)[0]


def test_a_warm_start_keeps_the_trees_and_needs_far_fewer_passes():
    trees = {"kernel": "partition", "n_trees": 12, "regularization": None}
    trees["validation_fraction"] = 0.5
    first = fitted(OLD, **trees)[0]
    warm, cold = fitted(GROWN, first, **trees)[0], fitted(GROWN, **trees)[0]
    assert warm.kernel.basis is first.kernel.basis
    assert not np.array_equal(warm.kernel.coefficients, first.kernel.coefficients)
    assert warm.summary["solver"]["passes"] < cold.summary["solver"]["passes"] / 4
    test = sales(4000, seed=7)
    misses = (test["units"].to_numpy()[:, None] - quantiles(it, test) for it in (warm, cold))
    warm_loss, cold_loss = (np.mean(it * (LEVELS - (it < 0))) for it in misses)
    assert warm_loss < 1.03 * cold_loss


@pytest.mark.parametrize("factor", [1e-6, 1, 1e6])
def test_predictions_follow_the_targets_scale(previous, factor):
    shift, expected = 50 * factor, quantiles(fitted(GROWN, previous)[0])
    same_scale = fitted(scaled(OLD, factor, shift))[0]
    warm = fitted(scaled(GROWN, factor, shift), same_scale)[0]
    assert "warm" in warm.summary
    np.testing.assert_allclose((quantiles(warm) - shift) / factor, expected, atol=0.02)

    moved, log = fitted(scaled(GROWN, factor, shift), previous)
    assert log.heard("scale of the target has moved")
    np.testing.assert_allclose((quantiles(moved) - shift) / factor, expected, atol=0.1)


@pytest.mark.parametrize(
    ("frame", "model", "reason"),
    [
        (GROWN, {"bounds": [0, 100]}, "bounds has changed"),
        (GROWN, {"task": "expectile"}, "task is another"),
        (GROWN.drop(columns="day"), {}, "columns have changed"),
        (GROWN.assign(store=1), {}, "no longer a category"),
        (GROWN.replace({"east": "west"}), {}, "new category in 'store'"),
        (sales(3000), {}, "changed by 50%"),
        (GROWN.assign(units=GROWN["units"].mask(GROWN.index < 20, -5)), {}, "cannot predict"),
    ],
)
def test_an_invalid_start_gives_the_cold_fit_and_says_why(previous, frame, model, reason):
    found, log = fitted(frame, previous, **model)
    assert log.heard(reason)
    np.testing.assert_array_equal(
        found.kernel.coefficients, fitted(frame, **model)[0].kernel.coefficients
    )


def test_bases_wear_out_by_generations_and_by_turnover(previous):
    assert fitted(OLD, previous, new=np.arange(2000) < 700)[1].heard("changed by 35%")
    model = previous
    for _ in range(MAX_GENERATIONS):
        model = fitted(OLD, model)[0]
    assert model.summary["warm"]["generation"] == MAX_GENERATIONS
    assert "warm" not in fitted(OLD, model)[0].summary


def test_with_a_time_column_the_new_rows_calibrate():
    timed = {"time_column": "day", "validation_fraction": 0.3, "smoothing": 0.05}
    frame, new = sales(12_500).sort_values("day"), np.arange(12_500) >= 10_000
    frame["units"] += new * np.random.default_rng(1).normal(0, 1, 12_500)
    first = fitted(frame[~new], **timed)[0]
    warm = fitted(frame, first, new, **timed)[0]
    assert warm.summary["held_out"]["rows"] == 2500
    widths = [np.ptp(quantiles(it), axis=1).mean() / (2 * norm.ppf(0.9)) for it in (first, warm)]
    assert widths == pytest.approx([1, 2**0.5], rel=0.15)


def test_a_shift_in_the_new_rows_is_not_counted_twice():
    timed = {"time_column": "day", "validation_fraction": 0.3, "smoothing": 0.05}
    frame, new = sales(12_500).sort_values("day"), np.arange(12_500) >= 10_000
    frame["units"] += new * 1.0
    warm = fitted(frame, fitted(frame[~new], **timed)[0], new, **timed)[0]
    assert "warm" in warm.summary
    shares = (frame[new][["units"]].to_numpy() <= quantiles(warm, frame[new])).mean(axis=0)
    np.testing.assert_allclose(shares, LEVELS, atol=0.03)
