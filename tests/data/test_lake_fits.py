"""Whole fits and runs on tables."""

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from distributed import get_worker
from typer.testing import CliRunner

from itl_dist import load
from itl_dist._util.progress import Monitor
from itl_dist.cli.main import app
from itl_dist.data.sources import parquet_pieces
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.train import plan, train
from tests.fixtures.lake import Delta, commit_deletes, iceberg_catalog, sales
from tests.fixtures.project import CHEAP


def fitted(executor, **data):
    config = Config.read(
        None, data={"target": "units", "drop": ["id"], **data}, model=CHEAP | {"random_state": 0}
    )
    with config.open_training_rows(Monitor()) as source:
        return train(config, plan(config, source, executor, Monitor()))


def test_workers_alone_read_a_table_and_give_the_model_of_its_live_rows(
    client, s3_url, tmp_path, monkeypatch
):
    rows, gone = sales(0, 200), [3, 50, 51]
    live = rows.filter(~pc.field("id").isin(gone) & (pc.field("region") != "east"))
    pq.write_table(live, tmp_path / "live.parquet")
    expected = fitted(ThreadExecutor(1), source=str(tmp_path / "live.parquet"))
    delta = Delta(f"{s3_url}/delta")
    delta.write(rows, configuration={"delta.enableDeletionVectors": "true"})
    delta.delete_by_vector(delta.actions("add")[0], gone)
    iceberg = iceberg_catalog(s3_url, tmp_path)[0].create_table("shop.sales", rows.schema)
    iceberg.append(rows)
    commit_deletes(iceberg, next(iter(iceberg.scan().plan_files())).file, gone)
    read = parquet_pieces._stored_rows
    # get_worker fails anywhere but in a worker's task.
    monkeypatch.setattr(parquet_pieces, "_stored_rows", lambda *part: get_worker() and read(*part))
    for table, form, version in [
        (delta.location, "Delta", 1),
        (iceberg.location(), "Iceberg", iceberg.current_snapshot().snapshot_id),
    ]:
        model = fitted(ClusterExecutor(client), source=table, where="region != 'east'")
        assert np.array_equal(model.kernel.coefficients, expected.kernel.coefficients)
        assert model.summary["snapshot"] == {"format": form, "table": table, "version": version}


def test_runs_follow_the_rows_that_pass_the_filter(project):
    where = "region != 'east'"
    table = Delta(str(project.data))
    table.write(sales(0, 600), partition_by=["region"])
    project.configure(data={"where": where, "drop": ["day"]}, gate={"check_data": False})
    first = project.run()
    assert first.version.rows + first.version.scores["rows"] == 400
    table.write(sales(600, 630).filter(pc.field("region") == "east"))
    assert project.run().status == "unchanged"
    summary = load(project.registry).summary_
    assert (summary["snapshot"]["version"], summary["where"]) == (0, where)
    table.write(sales(630, 690))
    second = project.run().version
    assert second.gate_rule.columns == first.version.gate_rule.columns
    assert 30 <= second.new_rows <= 40  # Of 40. The record of seen rows takes a few for old.

    def predicted(*flags):
        arguments = ["predict", str(project.registry), table.location, "--keep", "id", *flags]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return sorted(int(line.split(",")[0]) for line in result.stdout.splitlines()[1:])

    assert predicted("--snapshot", "1", "--where", "id BETWEEN 599 AND 603") == [599, 601]
