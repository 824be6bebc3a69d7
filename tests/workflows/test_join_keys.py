"""A prediction meets its actual, in whichever types the two files store their key."""

import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from itl_dist.data.sources.request import as_written
from itl_dist.workflows.monitoring.join import _keys

BIG = 10**12
TIMES = [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 1, 10, 30)]
IN_UTC = pa.array(TIMES, pa.timestamp("s", "UTC"))


def keys(values):
    return _keys([as_written("key")], pa.table({as_written("key"): values})).tolist()


@pytest.mark.parametrize(
    "forms",
    [
        [
            [BIG, BIG + 1, -7],
            [float(BIG), BIG + 1.0, -7.0],
            [Decimal(f"{number}.00") for number in (BIG, BIG + 1, -7)],
            [f"{BIG}.0", f" {BIG + 1}", "-7"],
        ],
        [
            *(pa.array(TIMES, pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")),
            IN_UTC.cast(pa.timestamp("ms", "Europe/Paris")),
            ["2024-01-01", "2024-01-01T10:30"],
            ["2024-01-01T00:00:00Z", "2024-01-01 12:30:00+02:00"],
        ],
        [[datetime.date(2024, 1, 1), None], [TIMES[0], None], ["2024-01-01", ""]],
        [[True, False], ["True", "FALSE"]],
    ],
)
def test_equal_keys_meet(forms):
    first, *others = map(keys, forms)
    assert len(set(first)) == len(first)
    assert others == [first] * len(others)


def test_codes_that_look_alike_stay_apart():
    codes = ["7", "007", "1.1", "1.10", "1E5", "100000", str(2**53), str(2**53 + 1), "2024-13-01"]
    assert len(set(keys(codes))) == len(codes)
