"""Retraining from a Delta table, under a filter and a window."""

import pandas as pd
import pytest

from itl_dist import load
from itl_dist.data.sources import parquet_pieces
from tests.fixtures.lake import Delta
from tests.fixtures.project import daily


@pytest.fixture
def project(project):
    project.table = Delta(str(project.data))
    for first in range(0, 120, 30):
        project.table.write(daily(first, 30))
    return project


def test_a_window_reads_no_older_file_and_takes_none_for_lost(project, monkeypatch):
    read, real = set(), parquet_pieces._read
    monkeypatch.setattr(
        parquet_pieces, "_read", lambda piece, schema: read.add(piece.file) or real(piece, schema)
    )
    project.configure(model={"time_column": "day"}, retrain={"window": 40})
    assert project.run().status == "promoted"
    assert len(read) == 2
    assert project.run().status == "unchanged"
    project.table.write(daily(120, 12))
    result = project.run()
    assert (result.status, len(read)) == ("promoted", 3)
    assert load(project.registry).summary_["snapshot"]["version"] == 4


def test_a_far_date_does_not_empty_the_window(project):
    project.configure(model={"time_column": "day"}, retrain={"window": 40})
    rows = project.run().version.rows
    project.table.write(daily(120).assign(day=pd.Timestamp("2200-01-01").as_unit("us")))
    for _ in range(2):  # The second run knows the fault from its ledger.
        assert project.run(force=True).version.rows == rows


def test_a_new_filter_is_a_cold_fit(project):
    project.configure(data={"where": "store != 's00'"})
    project.run()
    project.configure(data={"where": "store != 's01'"})
    assert project.run().version.start == "cold"
    assert project.log.heard("the filter or the snapshot has changed")
