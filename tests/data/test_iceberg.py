import json
import shutil
import sys
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import DoubleType, LongType, UUIDType

from itl_dist._util.errors import InputError
from itl_dist.workflows.config.data import Data
from tests.fixtures.http import flaky_server
from tests.fixtures.lake import (
    by_id,
    commit_deletes,
    iceberg_catalog,
    rows_of,
    sales,
    watch_opens,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*only its catalog knows")

NAME = "iceberg://main/shop.sales"


@pytest.fixture
def create(tmp_path, monkeypatch):
    """Make the table `NAME` in a warehouse, with the catalog in pyiceberg's configuration."""

    def create(warehouse, schema=None, partition=None):
        catalog, settings = iceberg_catalog(str(warehouse), tmp_path)
        monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG.config", {"catalog": {"main": settings}})
        table = catalog.create_table("shop.sales", schema or sales(0, 0).schema)
        if partition:
            with table.update_spec() as spec:
                spec.add_identity(partition)
        return table

    return create


def data_files(table):
    return [task.file for task in table.scan().plan_files()]


def test_every_snapshot_has_its_live_rows(create, place):
    table = create(place, partition="region")
    table.append(sales(100, 130))
    first = table.current_snapshot().snapshot_id
    table.overwrite(sales(0, 20))
    table.append(sales(20, 30))
    table.delete("region = 'east' OR id = 3")
    left = sales(0, 30).filter((pc.field("region") != "east") & (pc.field("id") != 3))
    folder = table.location()
    for location in (NAME, folder, table.metadata_location, f"{folder}/data"):
        assert rows_of(location) == by_id(left)
    with table.update_schema() as schema:
        schema.rename_column("day", "date").delete_column("units")
    with table.update_schema() as schema:
        schema.add_column("units", DoubleType())
    rows = rows_of(folder)
    assert rows["date"] == by_id(left)["day"]
    assert set(rows["units"]) == {None}  # It is a new column, though it has an old name.
    assert rows == by_id(table.scan().to_arrow())
    assert rows_of(NAME, snapshot=first) == by_id(sales(100, 130))
    with pytest.raises(
        InputError, match=f"no snapshot 7; its newest are: {table.current_snapshot().snapshot_id},"
    ):
        rows_of(folder, snapshot=7)


@pytest.mark.parametrize(
    ("place", "form"), [("s3", "PARQUET"), ("local", "PUFFIN")], indirect=["place"]
)
def test_position_deletes(create, place, form):
    table = create(place)
    table.append(sales(0, 20))
    (file,) = data_files(table)
    table.append(sales(20, 25))
    commit_deletes(table, file, [0, 5, 6, 19], form=form)
    commit_deletes(table, file, [6, 7], form=form)
    rows = rows_of(table.location())
    assert rows["id"] == sorted(set(range(25)) - {0, 5, 6, 7, 19})
    assert rows == by_id(table.scan().to_arrow())


@pytest.mark.parametrize(
    ("options", "named"),
    [({"kind": "EQUALITY_DELETES"}, "it has equality deletes"), ({"form": "ORC"}, "files in ORC")],
)
def test_what_cannot_be_read_is_refused_by_name(create, tmp_path, options, named):
    table = create(tmp_path)
    table.append(sales(0, 3))
    commit_deletes(table, data_files(table)[0], [0], **options)
    with pytest.raises(InputError, match=named):
        rows_of(table.location())


def test_a_filter_opens_only_the_files_that_may_pass(create, tmp_path, monkeypatch):
    table = create(tmp_path, partition="region")
    for start in (0, 30, 60):
        table.append(sales(start, start + 30))
    opened = watch_opens(monkeypatch)
    where = "day BETWEEN '2024-02-01' AND '2024-02-08' AND region IN ('north', 'south')"
    assert rows_of(NAME, where=where)["id"] == [33, 36]
    assert len(opened) == 1


def test_added_files_without_ids_and_a_widened_type(create, tmp_path):
    rows = pa.table({"id": pa.array([1, 2], pa.int32()), "x": [0.5, 1.5]})
    table = create(tmp_path, rows.schema)
    pq.write_table(rows, tmp_path / "outside.parquet")
    table.add_files([str(tmp_path / "outside.parquet")])
    with table.update_schema() as schema:
        schema.rename_column("x", "y").update_column("id", LongType())
    table.append(pa.table({"id": [2**40], "y": [2.5]}))
    assert rows_of(NAME, where="id > 1") == {"id": [2, 2**40], "y": [1.5, 2.5]}


def test_a_commit_changes_nothing_in_an_open_source(create, tmp_path, heard):
    table = create(tmp_path)
    table.append(sales(0, 9))
    with Data(source=NAME).open(heard) as source, Data(source=NAME).open(heard) as again:
        assert source.fingerprint == again.fingerprint
        commit_deletes(table, data_files(table)[0], [0])
        assert by_id(source.reader(0, source.rows, source.columns)()) == by_id(sales(0, 9))
    with Data(source=NAME).open(heard) as later:
        assert later.fingerprint != source.fingerprint


def test_a_moved_table_is_read_where_it_is(create, tmp_path):
    table = create(tmp_path)
    table.append(sales(0, 5))
    commit_deletes(table, data_files(table)[0], [1])
    shutil.move(table.location(), tmp_path / "moved")
    assert rows_of(tmp_path / "moved")["id"] == [0, 2, 3, 4]


def test_rival_metadata_files_need_the_catalog_or_a_hint(create, tmp_path):
    table = create(tmp_path)
    table.append(sales(0, 5))
    rival = f"00001-{'0' * 36}"
    shutil.copy(table.metadata_location, f"{table.location()}/metadata/{rival}.metadata.json")
    with pytest.raises(InputError, match="only its catalog knows"):
        rows_of(table.location())
    with open(f"{table.location()}/metadata/version-hint.text", "w") as hint:
        hint.write(f"{rival}\r\n")
    assert rows_of(table.location()) == by_id(sales(0, 5))


@pytest.mark.parametrize("commits", [1, 4])
def test_a_folder_that_a_dropped_table_shares_needs_the_catalog(create, tmp_path, commits):
    table = create(tmp_path)
    keep = {"delete-after-commit.enabled": "true", "previous-versions-max": "2"}
    with table.transaction() as change:
        change.set_properties({f"write.metadata.{key}": keep[key] for key in keep})
    for k in range(5):
        table.append(sales(k, k + 1))
    assert rows_of(table.location()) == by_id(sales(0, 5))
    table.catalog.drop_table("shop.sales")
    table = table.catalog.create_table("shop.sales", sales(0, 0).schema)
    for k in range(commits):
        table.append(sales(100 + k, 101 + k))
    with pytest.raises(InputError, match="only its catalog knows"):
        rows_of(table.location())
    assert rows_of(NAME) == by_id(sales(100, 100 + commits))


def test_only_a_folder_leaves_a_doubt_about_the_last_commit(create, tmp_path, heard):
    table = create(tmp_path)
    table.append(sales(0, 5))
    for location, notices in [(NAME, 0), (table.metadata_location, 0), (table.location(), 1)]:
        with Data(source=location).open(heard):
            assert sum("only its catalog knows" in text for text in heard.notices) == notices


def test_uuids_are_text_in_filters_and_defaults(create, tmp_path):
    shops = [uuid.UUID(int=1), uuid.UUID(int=2), uuid.UUID(int=2**127 + 5)]
    rows = pa.table({"id": range(3), "shop": pa.array([shop.bytes for shop in shops], pa.uuid())})
    table = create(tmp_path, rows.schema)
    for k in range(3):
        table.append(rows[k : k + 1])
    assert rows_of(NAME, where=f"shop IN ('{shops[1]}', '{shops[2]}')")["id"] == [1, 2]
    with table.update_schema() as schema:
        schema.add_column("added", UUIDType())
    path = Path(table.metadata_location)  # pyiceberg reads defaults, but does not write them.
    metadata = json.loads(path.read_text()) | {"format-version": 3, "next-row-id": 0}
    metadata["schemas"][-1]["fields"][-1]["initial-default"] = str(shops[2])
    path.write_text(json.dumps(metadata))
    assert rows_of(path)["added"] == [str(shops[2])] * 3


def test_an_outage_of_the_catalog_is_waited_out(create, tmp_path, monkeypatch):
    table = create(tmp_path)
    table.append(sales(0, 3))
    metadata = json.loads(Path(table.metadata_location).read_text())
    loaded = {"metadata-location": table.metadata_location, "metadata": metadata}
    bodies = {
        "/v1/config": b'{"defaults": {}, "overrides": {}}',
        "/v1/namespaces/shop/tables/sales": json.dumps(loaded).encode(),
    }
    with flaky_server(bodies) as url:
        settings = {"catalog": {"main": {"type": "rest", "uri": url}}}
        monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG.config", settings)
        assert rows_of(NAME) == by_id(sales(0, 3))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("iceberg://main/shop.absent", "'main' has no table 'shop.absent'"),
        ("iceberg://other/shop.sales", "PYICEBERG_CATALOG__OTHER__URI"),
        ("iceberg://shop.sales", "CATALOG/NAMESPACE.TABLE"),
    ],
)
def test_a_wrong_name_is_explained(create, tmp_path, name, message):
    create(tmp_path)
    with pytest.raises(InputError, match=message):
        rows_of(name)


def test_without_the_extra_nothing_is_read(create, tmp_path, monkeypatch):
    table = create(tmp_path)
    table.append(sales(0, 3))
    monkeypatch.setitem(sys.modules, "pyiceberg.conversions", None)
    monkeypatch.delitem(sys.modules, "itl_dist.data.sources.lake.iceberg", raising=False)
    for location in (NAME, table.location(), f"{table.location()}/data"):
        with pytest.raises(InputError, match=r"needs a recent pyiceberg: .* extra \[iceberg\]"):
            rows_of(location)
