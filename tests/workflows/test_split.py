"""The gate's rows are never a version's training rows, whatever happens to the data."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from itl_dist._util.hashing import mix
from itl_dist._util.progress import Monitor
from itl_dist.data.keys import row_keys
from itl_dist.data.sources.memory import TableSource
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.retrain import copies
from itl_dist.workflows.retrain.split import GATE_ROWS, NEW_ROWS, TRAINING_ROWS, Scope, split
from itl_dist.workflows.train import plan
from tests.fixtures.project import sales

TABLE = pa.table(
    {
        "count": [1, 0, None],
        "size": [0.1, -0.0, float("nan")],
        "name": ["é", "b", None],
        "when": [datetime.datetime(2024, 2, 29), datetime.datetime(1960, 1, 1), None],
    }
)
KEYS = [6292916394117668744, 10273342602322624793, 11269807374177827287]


def mark(frame, earlier=None, fraction=None, **model):
    """The split, and the frame's rows under each mark."""
    config = Config.read(None, data={"target": "units"}, model=model)
    source = TableSource(pa.Table.from_pandas(frame, preserve_index=False))
    scope = Scope.of(plan(config, source, ThreadExecutor(1), Monitor()), None)
    found = split(scope, fraction, earlier and earlier.rule, earlier and earlier.seen)
    marks = found.job.source.reader(0, len(frame), ["units", *found.counts])()
    return found, {name: frame[marks[name].to_numpy()] for name in found.counts}


def test_keys_are_the_same_in_every_release():
    assert row_keys(TABLE, TABLE.column_names).tolist() == KEYS


def test_keys_ignore_types_and_the_order_of_columns():
    other = pa.table(
        {
            "when": TABLE["when"].cast(pa.date32()),
            "name": pa.array(["é", "b", ""]).dictionary_encode(),
            "size": pa.array([0.1, 0.0, None], pa.float32()),
            "count": [True, False, None],
        }
    )
    assert row_keys(other, other.column_names).tolist() == KEYS


@pytest.mark.parametrize("bucket_keys", [7, 1000])
def test_copies_are_numbered_across_blocks(monkeypatch, bucket_keys):
    monkeypatch.setattr(copies, "BUCKET_KEYS", bucket_keys)
    keys = mix(np.random.default_rng(0).integers(0, 40, 200).astype(np.uint64))
    copy = pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64)
    blocks = [(3 * it, keys[it]) for it in np.split(np.arange(200), [0, 7, 90, 90])]
    rows, found = map(np.concatenate, zip(*copies.numbered(blocks, len(keys)), strict=True))
    np.testing.assert_array_equal(rows, 3 * np.arange(200))
    np.testing.assert_array_equal(found, mix(mix(keys) ^ copy))


@pytest.mark.parametrize("fraction", [None, 0.05, 0.4])
def test_no_earlier_training_row_reaches_a_later_gate(fraction):
    every, trained, earlier = sales(9000), set(), None
    steps = [
        every[:800],
        every[:4000].sample(frac=1, random_state=0),
        pd.concat([every[:5000], every[:2000]]).assign(units=lambda it: it["units"] * 2),
        every[3000:].assign(rain=np.arange(6000) % 5),
    ]
    for k, frame in enumerate(steps):
        earlier, rows = mark(frame, earlier, fraction if k else None)
        if k:
            assert earlier.comparable
        assert len(rows[GATE_ROWS]) > 0.03 * len(frame)
        assert not set(rows[GATE_ROWS].index) & (trained | set(rows[TRAINING_ROWS].index))
        # A new rule means a cold fit, which inherits nothing.
        trained = (trained if earlier.inherited else set()) | set(rows[TRAINING_ROWS].index)


def test_only_new_rows_are_marked_new_and_most_of_them_are():
    every = sales(4000)
    first, _ = mark(every[:3000])
    new = mark(every[::-1], first)[1][NEW_ROWS].index
    assert new.min() >= 3000
    assert len(new) > 850


def test_repeated_inputs_lose_a_share_of_each_case_and_never_a_whole_one():
    frame = sales(6000).assign(units=lambda it: it["units"] > 16)[["store", "units"]]
    first, rows = mark(frame)
    held = rows[GATE_ROWS].value_counts()
    assert (held / frame.value_counts()).between(0.05, 0.15).all()
    shuffled = mark(frame.sample(frac=1, random_state=0), first)[1]
    assert shuffled[GATE_ROWS].value_counts().to_dict() == held.to_dict()


def test_groups_stay_whole():
    frame = sales(3000).assign(customer=np.arange(3000) % 200)
    rows = mark(frame, group_column="customer")[1]
    assert len(rows[GATE_ROWS]) > 0
    assert not set(rows[GATE_ROWS]["customer"]) & set(rows[TRAINING_ROWS]["customer"])
