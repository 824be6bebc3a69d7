"""A block of a table in memory."""

import pickle

import numpy as np
import pyarrow as pa

from itl_dist.data.sources.memory import TableSource


def test_a_block_travels_without_the_rest_of_its_table():
    table = pa.table({"x": np.arange(100_000), "name": np.arange(100_000).astype(str)})
    sent = pickle.dumps(TableSource(table).reader(500, 600, ["x", "name"]))
    assert len(sent) < table.nbytes / 100
    assert pickle.loads(sent)().equals(table[500:600])
