"""What Spark, DuckDB, Polars and pandas write is read as it was written."""

import datetime
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from moto.server import ThreadedMotoServer

from itl_dist._util.errors import InputError
from itl_dist._util.locations import filesystem
from itl_dist.data.counts import count_categories
from itl_dist.data.encoder import Encoder
from itl_dist.data.sources.memory import to_table
from tests.fixtures.lake import Delta, rows_of, sales
from tests.fixtures.s3 import KEY, SECRET, forget_connections

UTC = datetime.UTC
FAR = datetime.datetime(9999, 12, 31)


def write(folder, *columns, **options):
    for k, values in enumerate(columns):
        pq.write_table(pa.table({"v": values}), folder / f"{k}.parquet", **options)


def encoded(table):
    names = table.column_names
    return Encoder.learn(table, names, count_categories(table, names)).encode(table)[0]


def test_sparks_int96_alone_and_beside_microseconds(read, tmp_path):
    times = [FAR, datetime.datetime(1, 1, 1)]
    write(tmp_path, times, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path) == {"v": times}
    assert read(tmp_path, where="v > '3000-01-01'") == {"v": [FAR]}
    pq.write_table(pa.table({"v": [FAR.replace(tzinfo=UTC)]}), tmp_path / "1.parquet")
    assert read(tmp_path) == {"v": [time.replace(tzinfo=UTC) for time in (*times, FAR)]}


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        ([2**62], pa.array([Decimal("1.25")], pa.decimal128(9, 2)), [2**62, 1.25]),
        (pa.array([2**64 - 1], pa.uint64()), [-1], [2**64 - 1, -1]),
        ([2**62], pa.array([Decimal("0.5")], pa.decimal128(38, 30)), [2**62, 0.5]),
        ([Decimal("0.1")], pa.array([0.5], pa.float32()), [0.1, 0.5]),
        ([Decimal("123.5")], [Decimal("0.125")], [123.5, 0.125]),
        (pa.array([1], pa.timestamp("ns")), [FAR], [datetime.datetime(1970, 1, 1), FAR]),
        ([FAR.date()], [FAR], [FAR, FAR]),
        (
            pa.array([0], pa.timestamp("ms", "Europe/Paris")),
            pa.array([0], pa.timestamp("us", "UTC")),
            [datetime.datetime(1970, 1, 1, tzinfo=UTC)] * 2,
        ),
    ],
)
def test_files_that_store_a_column_in_different_types(read, tmp_path, first, second, both):
    write(tmp_path, first, second)
    assert read(tmp_path) == {"v": both}


def test_clock_times_beside_instants_are_a_named_clash(read, tmp_path):
    write(tmp_path, [FAR], [FAR.replace(tzinfo=UTC)])
    with pytest.raises(InputError, match=r"'v' is timestamp\[us\] in .*0\.parquet, but .*tz=UTC"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["2024-01-02 10%3A00%3A00"], [datetime.datetime(2024, 1, 2, 10)]),
        (["2024-01-02T10%3A00%3A00.5Z"], [datetime.datetime(2024, 1, 2, 10, 0, 0, 500_000, UTC)]),
        (["0.50", "1.0E-4", "2", "NULL"], [0.5, 0.0001, 2, None]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["12e3"], ["12e3"]),
        (["1" * 30], ["1" * 30]),
        (["2024-13-45"], ["2024-13-45"]),
    ],
)
def test_the_values_of_folders(read, tmp_path, texts, values):
    for text in texts:
        (tmp_path / f"key={text}").mkdir()
        write(tmp_path / f"key={text}", [0])
    assert read(tmp_path)["key"] == values


@pytest.mark.parametrize("writer", ["duckdb", "polars", "pandas"])
def test_partitions_by_a_time_and_a_number(tmp_path, writer):
    hours = [datetime.datetime(2024, 1, 2, hour) for hour in (10, 11)]
    rows = pa.table({"id": [0, 1], "ts": hours, "m": [Decimal("0.50"), Decimal("1.25")]})
    folder = tmp_path / "rows"
    if writer == "duckdb":
        duckdb.sql(f"COPY rows TO '{folder}' (FORMAT parquet, PARTITION_BY (ts, m))")
    elif writer == "polars":
        pl.from_arrow(rows).write_parquet(folder, partition_by=["ts", "m"])
    else:
        rows.to_pandas().to_parquet(folder, partition_cols=["ts", "m"])
    assert rows_of(folder) == rows.to_pydict()


def test_duckdbs_and_polars_own_types_can_be_inputs(read, tmp_path):
    key = "00112233-4455-6677-8899-aabbccddeeff"
    query = (
        f"""SELECT '{key}'::UUID u, 'a'::ENUM('a') e, 2::HUGEINT h, '1'::JSON j, TIME '0:01' t"""
    )
    duckdb.sql(f"COPY ({query}) TO '{tmp_path}/duck.parquet'")
    found = read(tmp_path / "duck.parquet", where=f"u = '{key}'")
    assert found == {"u": [key], "e": ["a"], "h": [2], "j": ["1"], "t": [datetime.time(0, 1)]}
    assert encoded(to_table(pq.read_table(tmp_path / "duck.parquet"))).tolist() == [
        [0, 0, 2, 0, 60]
    ]
    types = {"c": pl.Categorical, "e": pl.Enum(["a", "b"]), "s": pl.String}
    pl.DataFrame({name: ["b", "a"] for name in types}, types).write_parquet(tmp_path / "p.parquet")
    assert read(tmp_path / "p.parquet", where="e = 'a'") == {name: ["a"] for name in types}


@pytest.mark.parametrize("cell", [r'"a \"b\" c,d"', r'"a \"b\" c"', r'"5\""', r'"a\",b"'])
@pytest.mark.parametrize(("before", "after"), [(0, "\n3,x\n"), (200, "")])
def test_sparks_quoting_names_its_remedy(read, cell, before, after):
    with pytest.raises(InputError, match=rf"line {before + 3}: .*option\(\"escape\", '\"'\)"):
        read("n,text\n" + "1,x\n" * (before + 1) + f"2,{cell}{after}")


def test_a_backslash_may_end_a_quoted_cell(read):
    assert read('path,n\n"C:\\",1\n"a\\""b",2\n')["path"] == ["C:\\", 'a\\"b']


@pytest.mark.parametrize("end", ["\n", "\n2,b\n", ""])
def test_a_row_over_the_limit_is_refused_wherever_it_ends(read, monkeypatch, small_blocks, end):
    monkeypatch.setattr("itl_dist.data.sources.csv.text.MAX_ROW_CHARS", 1000)
    assert len(read(f"n,text\n0,a\n1,{'x' * 990}{end}")["text"][1]) == 990
    with pytest.raises(InputError, match="line 3: the row is longer than the limit"):
        read(f"n,text\n0,a\n1,{'x' * 1005}{end}")


@pytest.fixture
def moto_url(monkeypatch):
    """A bucket on moto. Unlike MinIO, it lists a folder that shares an object's name."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    variables = dict.fromkeys(["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"], endpoint)
    for name, value in (
        variables | {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    ).items():
        monkeypatch.setenv(name, value)
    forget_connections()
    filesystem("s3://bucket")[0].mkdir("bucket")
    yield "s3://bucket"
    forget_connections()
    server.stop()


def test_an_empty_object_that_marks_a_folder(moto_url):
    fs, path = filesystem(moto_url)
    fs.pipe_file(f"{path}/parquet/a.parquet", sales(0, 3).to_pandas().to_parquet())
    fs.pipe_file(f"{path}/csv/a.csv", b"id,x\n0,0\n1,0\n2,0\n")
    zarr.open_group(f"{moto_url}/arrays").create_array("id", data=np.arange(3))
    Delta(f"{moto_url}/delta").write(sales(0, 3))
    for name in ("parquet", "csv", "arrays", "delta"):
        fs.pipe_file(f"{path}/{name}", b"")
        assert rows_of(f"{moto_url}/{name}")["id"] == [0, 1, 2]


def test_pandas_own_types():
    x = pd.Series([0.5, 1.5, np.nan])
    frame = pd.DataFrame(
        {
            "cut": pd.cut(x, [0, 1, 2]),
            "interval": pd.arrays.IntervalArray.from_tuples([(0.0, 1.0), (1.0, 2.0), None]),
            "sparse": x.astype(pd.SparseDtype(float, 0.5)),
            "month": pd.PeriodIndex(["2024-01", "2024-02", None], freq="M"),
        }
    )
    table = to_table(frame)
    assert table.to_pydict() == {
        "cut": ["(0, 1]", "(1, 2]", None],
        "interval": ["(0.0, 1.0]", "(1.0, 2.0]", None],
        "sparse": [0.5, 1.5, None],
        "month": [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 2, 1), None],
    }
    assert encoded(table)[:2, :3].tolist() == [[0, 0, 0.5], [1, 1, 1.5]]
