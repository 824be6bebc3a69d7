"""Copies and the rows of one subject are found, and inputs that repeat by nature are not."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from itl_dist.training.sampling.repeats import find_repeats

TRAITS = ("a", "b", "c")


def subjects(count, visits, seed=0):
    rng = np.random.default_rng(seed)
    each = pd.DataFrame(rng.normal(size=(count, 4)), columns=[*TRAITS, "y"])
    frame = each.loc[each.index.repeat(visits)].reset_index(drop=True)
    return frame.assign(y=frame["y"] + 0.3 * rng.normal(size=len(frame)))


def found(frame, rows=None):
    table = pa.Table.from_pandas(frame.sample(frac=1, random_state=0)[:rows], preserve_index=False)
    return find_repeats(table, [name for name in frame if name != "y"], "y", len(frame))


def noise(rows):
    return np.random.default_rng(1).normal(size=rows)


@pytest.mark.parametrize(
    "frame",
    [
        pd.concat([subjects(300, 1)] * 2),
        pd.concat([subjects(900, 1), subjects(900, 1)[:200]]),
        pd.concat([subjects(300, 1)] * 3).assign(row=range(900)),
        subjects(200, 8),
        subjects(200, 8).round(1),
        subjects(200, 8).assign(visit=np.arange(1600) % 8, pulse=noise(1600).round(2)),
    ],
    ids=["twice", "partly twice", "numbered", "subjects", "rounded", "with visits"],
)
def test_repeats_are_found(frame):
    assert found(frame) == TRAITS


def test_copies_are_found_in_a_small_share_of_the_rows():
    assert found(pd.concat([subjects(50_000, 1)] * 2), rows=5000) == TRAITS


def test_copies_of_rows_with_few_inputs_are_told_by_their_targets():
    frame = pd.DataFrame({"shop": np.arange(600) % 5, "y": noise(600)})
    assert found(pd.concat([frame] * 2)) == ("shop", "y")


@pytest.mark.parametrize(
    "frame",
    [
        subjects(2000, 1),
        subjects(5, 400),
        subjects(40, 200),
        subjects(3000, 1).round(),
        subjects(3000, 1).assign(b=lambda frame: frame["a"], c=0).round(2),
        subjects(100, 20).assign(shop=(np.arange(2000) // 20).astype(str)),
        pd.DataFrame({"day": np.arange(2000) // 3, "y": noise(2000)}),
    ],
    ids=["distinct", "five shops", "sensors", "few values", "dependent", "named shops", "days"],
)
def test_rows_that_repeat_by_nature_stay_separate(frame):
    assert found(frame) == ()
