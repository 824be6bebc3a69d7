import datetime
import json
import os
import shutil
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import WriterProperties

from itl_dist._util.errors import InputError
from itl_dist._util.locations import filesystem
from itl_dist.workflows.config.data import Data
from tests.fixtures.lake import Delta, by_id, rows_of, sales, watch_opens

VECTORS = {"delta.enableDeletionVectors": "true"}


@pytest.fixture
def delta(place):
    return Delta(f"{place}/sales")


@pytest.fixture
def local(tmp_path):
    return Delta(f"{tmp_path}/sales 100%")


def fingerprint(delta, heard, **options):
    with Data(source=delta.location, **options).open(heard) as source:
        return source.fingerprint


def test_every_version_has_its_live_rows(delta):
    delta.write(sales(100, 130), partition_by=["region"])
    delta.write(sales(0, 20), "overwrite")
    delta.write(sales(20, 30))
    delta.table.delete("region = 'east' OR id = 3")
    delta.table.create_checkpoint()
    delta.write(sales(30, 33).append_column("price", [[1.5, 2.5, 3.5]]), schema_mode="merge")
    left = sales(0, 30).filter((pc.field("region") != "east") & (pc.field("id") != 3))
    for version, rows in enumerate([sales(100, 130), sales(0, 20), sales(0, 30), left]):
        assert rows_of(delta.location, snapshot=version) == by_id(rows)
    newest = rows_of(delta.location)
    assert newest["price"] == [None] * len(left) + [1.5, 2.5, 3.5]
    assert newest == delta.live()
    with pytest.raises(InputError, match=r"cannot read version 9 of the Delta table [^\n]*$"):
        rows_of(delta.location, snapshot=9)


@pytest.mark.parametrize(
    ("place", "mode"), [("local", "none"), ("s3", "name"), ("local", "id")], indirect=["place"]
)
def test_deletion_vectors_and_renamed_columns(delta, mode):
    delta.write(
        sales(0, 60),
        partition_by=["region"],
        configuration=VECTORS | {"delta.columnMapping.mode": mode},
        writer_properties=WriterProperties(max_row_group_size=4),
    )
    first, second, _ = delta.actions("add")
    delta.delete_by_vector(first, [0, 4, 5, 6, 7, 9, 19])
    delta.delete_by_vector(second, [2])
    names = {} if mode == "none" else {"units": "day", "day": "date", "region": "area"}
    delta.rename(names)
    rows = rows_of(delta.location)
    assert len(rows["id"]) == 52
    assert rows == delta.live()
    assert list(rows) == [names.get(name, name) for name in sales(0, 0).column_names]
    late = rows_of(delta.location, where=f"{names.get('day', 'day')} >= '2024-01-11'")
    assert late["id"] == [number for number in rows["id"] if number >= 10]


def test_a_deletion_vector_is_a_change_and_a_new_description_is_not(local, heard):
    local.write(sales(0, 9), configuration=VECTORS)
    before = fingerprint(local, heard)
    local.table.alter.set_table_description("Sales")
    assert fingerprint(local, heard) == before
    local.delete_by_vector(local.actions("add")[0], [1])
    assert fingerprint(local, heard) != before
    assert rows_of(local.location)["id"] == [0, *range(2, 9)]
    assert fingerprint(local, heard, snapshot=0) == before


def test_a_commit_changes_nothing_in_an_open_source(local, heard):
    local.write(sales(0, 9))
    with Data(source=local.location).open(heard) as source:
        local.write(sales(50, 70), "overwrite")
        read = source.reader(0, source.rows, source.columns)
        assert by_id(read()) == by_id(sales(0, 9))
        local.table.vacuum(0, dry_run=False, enforce_retention_duration=False)
        with pytest.raises(InputError, match="was deleted while it was in use"):
            read()


def test_a_filter_opens_only_the_files_that_may_pass(local, heard, monkeypatch):
    for start in (0, 30, 60):
        local.write(sales(start, start + 30), partition_by=["region"])
    opened = watch_opens(monkeypatch)
    where = "day BETWEEN '2024-02-01' AND '2024-02-08' AND region IN ('north', 'south')"
    assert rows_of(local.location, where=where)["id"] == [33, 36]
    assert len(opened) == 1
    before = fingerprint(local, heard, where=where)
    local.write(sales(90, 99))
    assert fingerprint(local, heard, where=where) == before
    with pytest.raises(InputError, match="the filter leaves no rows"):
        rows_of(local.location, where="id > 1000")


def test_statistics_that_the_log_cuts_short_lose_no_row(local):
    time = datetime.datetime(2024, 1, 1, 0, 0, 0, 999)
    local.write(pa.table({"id": [0], "time": [time], "text": ["a" * 99]}))
    where = f"time > '2024-01-01 00:00:00.000500' AND text >= '{'a' * 99}'"
    assert rows_of(local.location, where=where)["id"] == [0]


def test_decimals_that_the_log_rounds_lose_no_row(local):
    accounts = pa.array([Decimal(10**18 + k) for k in range(5)], pa.decimal128(38, 0))
    local.write(pa.table({"id": range(5), "account": accounts}))
    assert rows_of(local.location, where=f"account = {10**18 + 2}")["id"] == [2]


def test_a_file_may_spell_a_column_in_another_case(local):
    local.write(sales(0, 3))
    path = f"{local.location}/converted.parquet"
    pq.write_table(sales(3, 5).rename_columns(["ID", "day", "Region", "Units"]), path)
    add = local.actions("add")[0] | {"path": "converted.parquet", "stats": None}
    local.commit({"add": add | {"size": os.path.getsize(path)}})
    assert rows_of(local.location) == by_id(sales(0, 5))


@pytest.mark.parametrize("physical", [True, False])
def test_column_mapping_that_the_protocol_lacks_is_ignored(local, physical):
    local.write(sales(0, 3))
    (metadata,) = local.actions("metaData")
    schema = json.loads(metadata["schemaString"])
    for k, field in enumerate(schema["fields"] if physical else (), 1):
        mapping = {"id": k, "physicalName": f"col-{k}"}
        field["metadata"] = {f"delta.columnMapping.{key}": mapping[key] for key in mapping}
    mode = {"configuration": {"delta.columnMapping.mode": "name"}}
    local.commit({"metaData": metadata | mode | {"schemaString": json.dumps(schema)}})
    assert rows_of(local.location) == by_id(sales(0, 3))


@pytest.mark.parametrize("name", ["sales%20eu", "a#b é", "a%2Fb"])
def test_a_folder_may_have_any_name_and_be_a_link(tmp_path, name):
    plain = Delta(f"{tmp_path}/plain")
    plain.write(sales(0, 9), partition_by=["region"], configuration=VECTORS)
    for add in plain.actions("add"):
        plain.delete_by_vector(add, [0])
    shutil.copytree(plain.location, tmp_path / name)
    (tmp_path / "link").symlink_to(tmp_path / name)
    assert rows_of(tmp_path / name) == rows_of(tmp_path / "link") == by_id(sales(3, 9))


def test_a_key_on_s3_is_read_as_written_or_refused(local, s3_url):
    local.write(sales(0, 3))
    fs, path = filesystem(s3_url)
    for name in ("sales #1", "sales%20#1"):
        fs.put(local.location, f"{path}/{name}", recursive=True)
    assert rows_of(f"{s3_url}/sales #1") == by_id(sales(0, 3))
    with pytest.raises(InputError, match="percent code"):
        rows_of(f"{s3_url}/sales%20#1")


@pytest.mark.parametrize(
    ("marker", "name"), [(".hoodie/hoodie.properties", "Hudi"), ("schema/schema-0", "Paimon")]
)
def test_the_files_of_another_table_format_are_refused(tmp_path, marker, name):
    for path in (tmp_path / marker, tmp_path / "2024/a.parquet"):
        path.parent.mkdir()
        pq.write_table(sales(0, 3), path)
    for location in (tmp_path, tmp_path / "2024", tmp_path / "*/*.parquet"):
        with pytest.raises(InputError, match=f"is a {name} table"):
            rows_of(location)


def test_a_path_into_a_table_or_above_it_gives_live_rows_only(delta, place):
    delta.write(sales(100, 130), partition_by=["region"])
    delta.write(sales(0, 9), "overwrite")
    assert rows_of(f"{delta.location}/region=east")["id"] == [1, 4, 7]
    assert rows_of(f"{delta.location}/*/*.parquet") == rows_of(place) == by_id(sales(0, 9))
    dead = next(add["path"] for add in delta.actions("add") if "east" in add["path"])
    with pytest.raises(InputError, match="is not live in its version 1"):
        rows_of(f"{delta.location}/{dead}")
    Delta(f"{place}/other").write(sales(0, 3))
    with pytest.raises(InputError, match=r"mixes the Delta table .*/other with other files"):
        rows_of(place)


def test_an_unknown_feature_is_refused_by_name(local):
    local.write(sales(0, 3), configuration=VECTORS)
    (protocol,) = local.actions("protocol")
    features = {kind: [*protocol[kind], "timeCrystals"] for kind in protocol if "Features" in kind}
    local.commit({"protocol": protocol | features})
    with pytest.raises(InputError, match="timeCrystals"):
        rows_of(local.location)


def test_a_damaged_log_is_one_line(local):
    local.write(sales(0, 3))
    with open(f"{local.location}/_delta_log/{1:020}.json", "w") as log:
        log.write('{"add": ')
    with pytest.raises(InputError, match=r"^cannot read the Delta table [^\n]*$"):
        rows_of(local.location)


def test_without_the_extra_nothing_is_read(local, monkeypatch):
    local.write(sales(0, 3))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    monkeypatch.delitem(sys.modules, "itl_dist.data.sources.lake.delta", raising=False)
    for location in (local.location, f"{local.location}/*.parquet"):
        with pytest.raises(InputError, match=r"needs a recent deltalake: .* extra \[delta\]"):
            rows_of(location)


def test_only_tables_have_snapshots(tmp_path):
    pq.write_table(sales(0, 3), tmp_path / "a.parquet")
    shutil.copy(__file__, tmp_path / "a.csv")
    for name in ("a.parquet", "a.csv"):
        with pytest.raises(InputError, match="not a Delta or Iceberg table, so it has no snapshot"):
            rows_of(tmp_path / name, snapshot=0)
