import datetime
import functools
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import xarray as xr

from itl_dist._util.errors import InputError
from itl_dist.data.columns import times_of
from itl_dist.data.sources.filters.condition import _database
from itl_dist.data.sources.filters.narrowing import skip_old_groups
from itl_dist.workflows.config.data import Data
from tests.fixtures.lake import rows_of, sales, watch_opens

WHERE = "day >= '2024-01-20' AND region IN ('north', 'east')"
PASSING = [number for number in range(19, 40) if number % 3 < 2]

ATOMS = [
    "n < 12", "n >= -3", "7 > n", "n = 5", "n <> 5", "n IN (1, 2, 30)", "n NOT IN (3, 4.5)",
    "n BETWEEN 4 AND 9", "n NOT BETWEEN 4 AND 9", "n IS NULL", "n IS NOT NULL", "n <= 7.5",
    "n = '8'", "x > 0.25", "x = 0", "x <= -1e-1", "s = 'b'", "s > 'b'", "s != 'it''s'",
    "s LIKE 'i%'", "s NOT LIKE '_'", "flag", "flag = FALSE", "d < '2024-01-09'",
    "d = DATE '2024-01-05'", "t >= '2024-01-05 12:00'", "t < TIMESTAMP '2024-01-09 03:00:00'",
    "z > '2024-01-05 12:00:00+02:00'", '"unit price" > 1.25', '"unit price" = 0.5', "N > 20",
    "big = 9007199254740993", "d >= CAST('2024-01-05 15:30:00' AS DATE)", "n % 3 = 1", "x > n / 9",
    "abs(x) < 0.5", "upper(s) IN ('A', 'C')", "s ILIKE 'IT%'", "day(d) = 4", "coalesce(n, 0) < 1",
    "extract(hour FROM t) < 9", "t < DATE '2024-01-09' - INTERVAL 2 DAY", "flag IS NOT TRUE",
    "account = 1000000000000000002", "account > 1000000000000000003", "opens > '09:30:00'",
    "CASE WHEN flag THEN n ELSE -n END > 3", "length(s || 'x') = 2", "CAST(t AS DATE) = d",
]  # fmt: skip


def test_random_filters_keep_the_rows_that_duckdb_keeps(tmp_path):
    rng, ids = np.random.default_rng(0), np.arange(60)
    times = np.datetime64("2024-01-01", "us") + (5 * ids).astype("m8[h]")
    columns = {
        "n": ids // 2 - 4,
        "x": np.round(np.sin(ids / 9), 1),
        "s": np.repeat(["a", "b", "c", "it's"], 15),
        "flag": ids % 20 < 9,
        "d": times.astype("M8[D]"),
        "t": times,
        "z": pa.array(times, pa.timestamp("us", "UTC")),
        "unit price": [Decimal(int(number)) / 20 for number in ids],
        "big": 2**53 + ids // 20,
        "account": pa.array([10**18 + int(k) // 9 for k in ids], pa.decimal128(38, 0)),
        "opens": [datetime.time(k // 3) for k in ids],
    }
    gaps = {
        name: pa.array(values).take(pa.array(ids, mask=rng.random(60) < 0.15))
        for name, values in columns.items()
    }
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"id": ids, **gaps}), path, row_group_size=6)

    def clause(depth):
        if depth == 0:
            return rng.choice(ATOMS)
        joined = f"{clause(depth - 1)} {rng.choice(['AND', 'OR'])} {clause(depth - 1)}"
        return f"{rng.choice(['', 'NOT '])}({joined})"

    for where in [*ATOMS, *(f"NOT ({atom})" for atom in ATOMS), *map(clause, [1, 2] * 12)]:
        expected = duckdb.sql(f"SELECT id FROM '{path}' WHERE {where} ORDER BY id").fetchall()
        if not expected:
            with pytest.raises(InputError, match="the filter leaves no rows"):
                rows_of(path, where=where)
            continue
        assert rows_of(path, where=where)["id"] == [number for (number,) in expected], where


def test_every_format_gives_the_same_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("itl_dist.data.sources.filters.filtered._TESTED_ROWS", 9)
    monkeypatch.setattr("itl_dist.data.sources.filters.filtered._READ_CELLS", 16)
    rows = sales(0, 40)
    pq.write_table(rows, tmp_path / "a.parquet")
    pyarrow.csv.write_csv(rows, tmp_path / "a.csv")
    arrays = {name: ("row", rows[name].to_numpy()) for name in rows.column_names}
    xr.Dataset(arrays).to_zarr(tmp_path / "a.zarr", consolidated=False)
    for name in ("a.parquet", "a.csv", "a.zarr"):
        found = rows_of(tmp_path / name, where=WHERE.replace("region", "Region"))
        assert (found["id"], "region" in found) == (PASSING, True)


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.csv.write_csv])
def test_folders_are_skipped_unopened_and_keep_their_type(tmp_path, monkeypatch, write):
    for number, folder in enumerate(["year=2023/at=x", "year=2024/at=x", "year=2024/at=y"]):
        (tmp_path / folder).mkdir(parents=True)
        write(pa.table({"id": [number], "v": [0]}), tmp_path / folder / "part")
    opened = watch_opens(monkeypatch)
    assert rows_of(tmp_path, where="year > 2023 AND at = 'y'")["id"] == [2]
    assert str(tmp_path / "year=2024/at=x/part") not in opened


def test_a_column_in_the_file_overrules_its_folder(tmp_path):
    (tmp_path / "day=2024-01-01").mkdir()
    noon = datetime.datetime(2024, 1, 1, 12)
    pq.write_table(pa.table({"id": [0], "day": [noon]}), tmp_path / "day=2024-01-01/a.parquet")
    assert rows_of(tmp_path, where="day > '2024-01-01 06:00'")["day"] == [noon]


def test_row_groups_are_skipped(tmp_path, heard):
    pq.write_table(sales(0, 40), tmp_path / "a.parquet", row_group_size=10)
    with Data(source=str(tmp_path), where="day >= '2024-01-25' AND id < 28").open(heard) as view:
        assert (view.rows, view.source.source.rows) == (4, 10)


def test_the_filter_sees_types_and_missing_values_as_the_fit_does(tmp_path):
    rows = {"id": [0, 1, 2], "code": ["9", "10", "x"], "f": pa.array([0.1, np.nan, np.inf], "f4")}
    pq.write_table(pa.table(rows), tmp_path / "a.parquet", row_group_size=1)
    options = {"types": {"code": "number"}, "missing": ["x"]}
    for where, ids in [
        ("code > 9", [1]),
        ("code IS NULL", [2]),
        ("f = 0.1", [0]),
        ("f IS NULL", [1]),
        ("NOT f > 1e9", [0]),
    ]:
        assert rows_of(tmp_path, where=where, **options)["id"] == ids


def test_a_time_without_an_offset_is_on_the_columns_clock(tmp_path):
    times = pa.array(np.array(["2024-01-01T22:30", "2024-01-01T23:30"], "M8[us]"))
    rows = pa.table({"id": [0, 1], "t": times.cast(pa.timestamp("ns", "Europe/Paris"))})
    pq.write_table(rows, tmp_path / "a.parquet", row_group_size=1)
    assert rows_of(tmp_path, where="t >= '2024-01-02'")["id"] == [1]


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "+05:30"])
def test_functions_read_a_time_on_the_columns_clock(tmp_path, zone):
    times = pa.array(np.array(["2023-12-31T18:29", "2023-12-31T18:30"], "M8[us]"))
    zones = {"t": times.cast(pa.timestamp("us", zone)), "u": times.cast(pa.timestamp("us", "UTC"))}
    pq.write_table(pa.table({"id": [0, 1], **zones}), tmp_path / "a.parquet", row_group_size=1)
    for where in ("year(t) = 2024", "u < '2024-01-01' AND t >= DATE '2024-01-01'"):
        assert rows_of(tmp_path, where=where)["id"] == [1]


@pytest.mark.parametrize(
    ("values", "where"),
    [
        ([7, 8], "end > '7.5'"),
        ([0, 1], "end"),
        (["no", "yes"], "end"),
        (["yes", "no"], "NOT end OR end = FALSE"),
        (["aab", "a_b"], r"end LIKE 'a\_b'"),
        (["2024-01-05", "2024-01-05 01:00"], "end > DATE '2024-01-05'"),
        (pa.array(["b", "a"]).dictionary_encode(), "'b' > end -- a comment"),
        (pa.array([0.2, 0.1], "f4"), "end IN (1e-1, -3)"),
        ([0.3, 0.1 + 0.2], "end = 0.30000000000000004"),
        ([np.inf, 1.0], "end < 'inf'"),
        ([1.0, -0.0], "end = 0"),
        (pa.array([Decimal(1), Decimal(2)], pa.decimal256(50, 9)), "end > 1.5"),
        ([datetime.date(2024, 1, 5), datetime.date(2024, 1, 6)], "end >= '2024-01-05 12:00'"),
        ([datetime.date(2024, 1, 5), datetime.date(9999, 12, 31)], "end > '2025-01-01'"),
        ([datetime.time(9), datetime.time(10)], "end > 34200"),
        ([datetime.timedelta(hours=1), datetime.timedelta(days=2)], "end > 3600"),
        ([datetime.timedelta(hours=1), datetime.timedelta(days=2)], "end > INTERVAL 1 DAY"),
        (pa.nulls(2), "end = 'a' OR id = 1"),
        ([[1], None], "end IS NULL"),
        pytest.param([-1, 7], f"end IN {tuple(range(3000))}", id="long list"),
        pytest.param([-1, 7], " OR ".join(f"end = {k}" for k in range(1500)), id="long chain"),
    ],
)
def test_a_value_suits_the_type_of_its_column(tmp_path, values, where):
    rows = pa.table({"id": [0, 1], "end": values})  # The name is one of SQL's keywords.
    pq.write_table(rows, tmp_path / "a.parquet", row_group_size=1)
    assert rows_of(tmp_path, where=where)["id"] == [1]


def test_the_engine_has_no_access_to_files(tmp_path):
    pq.write_table(sales(0, 1), tmp_path / "a.parquet")
    with pytest.raises(duckdb.PermissionException):
        _database().cursor().sql(f"FROM '{tmp_path}/a.parquet'").fetchall()


def test_a_dropped_column_is_not_compared_as_text(read):
    with pytest.raises(InputError, match="--date-order"):
        read("day,y\n01/02/2024,1\n02/03/2024,2\n", drop=["day"], where="day < '2024-01-01'")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (" ", "is empty"),
        ("id >", "not valid SQL near '>'"),
        ("region = 'north", "not valid SQL"),
        ("id = 1; id = 2", "not valid SQL"),
        ("id = 1) OR (id = 2", "not valid SQL"),
        ("region = north", "no column 'north'; .* 'single quotes'"),
        ('region = "north"', "'single quotes'"),
        ("region = ‘north’", "'single quotes'"),
        ("'id = 1'", "names no column"),
        ("id > 2024-01-05", "may be a date: .*'single quotes'"),
        ("day > 05/01/2024", "does not suit the data: .*'single quotes'"),
        ("day > '05/01/2024'", "'day' with '05/01/2024', but it holds times: write '2024-01-31'"),
        ("day > 20240105", "holds times"),
        ("region = 1", "holds text: write '1'"),
        ("id = 'one'", "holds numbers"),
        ("id = '1 OR TRUE'", "holds numbers"),
        ("id LIKE '1%'", "does not suit the data"),
        ("id = NULL", "write IS NULL"),
        ("id IN (SELECT 1)", "cannot use"),
        ("id IN (SELECT id FROM 'a.parquet')", "cannot use"),
        ("region = read_text('a.parquet')", "cannot use"),
        ("region = current_setting('home_directory')", "cannot use"),
        ("units < random()", "cannot use"),
        ("day < now()", "cannot use"),
        ("day < current_date", "cannot use"),
        ('CAST(id AS "x) OR (id") = 1', "cannot use"),
        ("id > avg(id)", "cannot use"),
        ("id < row_number() OVER ()", "cannot use"),
        ("id = 1; SET threads = 2", "not valid SQL"),
        ("regoin = 'north'", "no column 'regoin'; the data has: id, day, region, units"),
        ("id > 99", "leaves no rows"),
        ("id = 1 AND region = 'north'", "leaves no rows"),
        pytest.param(
            "(" * 5000 + "id = 1" + ")" * 5000, "not valid SQL|nested too deeply", id="deep"
        ),
        pytest.param("id = 1" + " " * 100_000, "over the limit", id="long"),
    ],
)
def test_a_bad_filter_says_so(tmp_path, where, message):
    pq.write_table(sales(0, 5), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=message):
        rows_of(tmp_path, where=where)


def newest(time, source):
    times = times_of(source.reader(0, source.rows, [time])(), time)
    return np.fmax.reduce(times, initial=-np.inf)


@pytest.mark.parametrize("time", ["day", "id"])
@pytest.mark.parametrize(
    ("where", "first", "last"),
    [(None, 80, 99), ("id < 72", 50, 71), ("region LIKE 'n%' AND id <> 93 AND id <= 95", 70, 90)],
)
def test_a_window_skips_the_row_groups_before_it(tmp_path, heard, time, where, first, last):
    pq.write_table(sales(0, 100), tmp_path / "a.parquet", row_group_size=10)
    with Data(source=str(tmp_path), where=where).open(heard, names=[time]) as source:
        recent, cut = skip_old_groups(source, time, 15, functools.partial(newest, time))
        every, kept = (rows.reader(0, rows.rows, ["id"])()["id"] for rows in (source, recent))
    assert cut == first - 1 + (19_723 if time == "day" else 0)  # Days from 1970 to 2024.
    assert every[-1].as_py() == last
    assert kept.to_pylist() == [number for number in every.to_pylist() if number >= first]
