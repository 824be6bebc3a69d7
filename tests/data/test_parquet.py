import datetime
import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from itl_dist._util.errors import InputError
from itl_dist._util.locations import filesystem
from itl_dist.data.sources.listing import File, list_files
from itl_dist.data.sources.parquet import ParquetSource
from tests.fixtures.lake import rows_of


def put(location, content, **options):
    fs, path = filesystem(location)
    if "://" not in location:
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)
    if not isinstance(content, bytes):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table(content), sink, **options)
        content = sink.getvalue().to_pybytes()
    fs.pipe_file(path, content)


def opened(location):
    return ParquetSource.open(list_files(location))


def whole(source, columns=None):
    return pickle.loads(pickle.dumps(source.reader(0, source.rows, columns or source.columns)))()


def test_a_file_a_folder_and_a_glob(place):
    for k in (1, 0, 2):
        put(f"{place}/d[1]/part-{k}.parquet", {"x": [k]})
    for name in ("_SUCCESS", ".part-0.parquet.crc", "_temporary/part-9.parquet"):
        put(f"{place}/d[1]/{name}", b"not data")
    for name, rows in [
        ("d[1]", [0, 1, 2]),
        ("d[1]/", [0, 1, 2]),
        ("d[1]/part-1.parquet", [1]),
        ("*/part-[02].parquet", [0, 2]),
        ("**/part-?.parquet", [0, 1, 2]),
    ]:
        assert whole(opened(f"{place}/{name}"))["x"].to_pylist() == rows
    with pytest.raises(OSError, match=r"\*\.csv: no such file or folder$"):
        list_files(f"{place}/*.csv")


def test_hive_keys_keep_their_spelling(place):
    put(f"{place}/run=7/zip=01/year=2023/day=2023-01-02/city=S%C3%A3o/a.parquet", {"x": [1, 2]})
    blank = "__HIVE_DEFAULT_PARTITION__"
    put(f"{place}/run=7/zip=10/year={blank}/day=2024-03-04/city=Rome/a.parquet", {"x": [3]})
    source = opened(f"{place}/run=7")
    assert whole(source).to_pydict() == {
        "x": [1, 2, 3],
        "zip": ["01", "01", "10"],
        "year": [2023, 2023, None],
        "day": [datetime.date(2023, 1, 2)] * 2 + [datetime.date(2024, 3, 4)],
        "city": ["São", "São", "Rome"],
    }
    assert whole(source, ["zip"]).num_rows == 3


@pytest.mark.parametrize(
    ("spellings", "values"),
    [
        (["-1", "2.5"], [-1.0, 2.5]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1E5", "2"], ["1E5", "2"]),
        ([f"{10**20 + 1}"], [f"{10**20 + 1}"]),
        (["2024-01-02 03%3A00%3A00"], [datetime.datetime(2024, 1, 2, 3)]),
        (["2024-01-02T03%3A00%2B01"], [datetime.datetime(2024, 1, 2, 2, tzinfo=datetime.UTC)]),
        (["2024-01", "2024-02-30"], ["2024-01", "2024-02-30"]),
    ],
)
def test_a_hive_key_has_a_type_only_if_nothing_is_lost(tmp_path, spellings, values):
    for k, spelling in enumerate(spellings):
        put(f"{tmp_path}/key={spelling}/a.parquet", {"id": [k]})
    assert rows_of(tmp_path)["key"] == values


@pytest.mark.parametrize(
    ("word", "values"),
    [
        ("-999", pa.array([Decimal("-999.00"), Decimal("-999.01")])),
        ("-999.0", pa.array([-999, 999], pa.int16())),
        ("0.1", pa.array([0.1, 0.2], pa.float32())),
        (f"{2**63 - 1}", pa.array([2**63 - 1, 2**63 - 2])),
        ("9999-12-31", pa.array([datetime.date(9999, 12, 31), datetime.date(2024, 1, 1)])),
        ("1970-01-01 01:00", pa.array([0, 3600], pa.timestamp("s", "Europe/Paris"))),
    ],
)
def test_a_code_for_missing_values_applies_to_every_type(tmp_path, word, values):
    put(f"{tmp_path}/a.parquet", {"id": [0, 1], "x": values})
    assert rows_of(tmp_path, missing=["none", word])["x"] == [None, values[1].as_py()]


def test_links_are_followed(tmp_path):
    put(f"{tmp_path}/elsewhere/a.parquet", {"x": [1]})
    (tmp_path / "data").mkdir()
    (tmp_path / "data/file.parquet").symlink_to(tmp_path / "elsewhere/a.parquet")
    (tmp_path / "data/k=2").symlink_to(tmp_path / "elsewhere")
    assert whole(opened(tmp_path / "data"), ["x"])["x"].to_pylist() == [1, 1]


def test_files_may_differ_in_order_and_width(tmp_path):
    narrow = {
        "n": pa.array([1], pa.int8()),
        "f": [2**60 + 1],
        "s": pa.array(["a"]).dictionary_encode(),
    }
    put(f"{tmp_path}/a.parquet", narrow)
    put(
        f"{tmp_path}/b.parquet", {"s": pa.array(["b"], pa.large_string()), "f": [0.5], "n": [2**40]}
    )
    put(f"{tmp_path}/c.parquet", {"s": pa.nulls(1, pa.float64()), "f": [None], "n": [3]})
    assert whole(opened(tmp_path)).to_pydict() == {
        "n": [1, 2**40, 3],
        "f": [2.0**60, 0.5, None],
        "s": ["a", "b", None],
    }


def test_a_missing_or_clashing_column_is_named_only_when_it_is_read(tmp_path):
    put(f"{tmp_path}/a.parquet", {"x": [1], "y": [1], "z": [1]})
    put(f"{tmp_path}/b.parquet", {"x": [2], "z": ["two"]})
    source = opened(tmp_path)
    assert whole(source, ["x"])["x"].to_pylist() == [1, 2]
    with pytest.raises(InputError, match=r"no column 'y' in .*b\.parquet"):
        whole(source, ["x", "y"])
    with pytest.raises(InputError, match=r"'z' is int64 in .*a\.parquet, but string in .*b\.parq"):
        whole(source, ["z"])


def test_empty_files_add_nothing(tmp_path):
    put(f"{tmp_path}/a.parquet", {"other": pa.array([], pa.string())})
    put(f"{tmp_path}/b.parquet", b"")
    assert whole(opened(tmp_path)).shape == (0, 1)
    put(f"{tmp_path}/c.parquet", {"x": [1], "__index_level_0__": [17]})
    assert whole(opened(tmp_path)).to_pydict() == {"x": [1]}


def test_any_range_of_rows_in_any_order(tmp_path, monkeypatch):
    monkeypatch.setattr("itl_dist.data.sources.parquet_pieces.BATCH_ROWS", 7)
    put(f"{tmp_path}/a.parquet", {"x": np.arange(100)}, row_group_size=45)
    put(f"{tmp_path}/b.parquet", {"x": np.arange(100, 130)})
    source = opened(tmp_path)
    spans = np.sort(np.random.default_rng(0).integers(0, 131, (200, 2))).tolist()
    for start, stop in [*spans, (0, 0), (130, 130), *((k, k + 5) for k in range(0, 130, 5))]:
        assert source.reader(start, stop, ["x"])()["x"].to_pylist() == list(range(start, stop))


def test_a_block_fetches_only_its_part_of_the_needed_columns(tmp_path, monkeypatch):
    rows, fetched, real = 2**20, [], File.open
    x = np.random.default_rng(0).random(rows)
    put(f"{tmp_path}/a.parquet", {"x": x, "unused": -x}, row_group_size=rows, use_dictionary=False)
    source = opened(tmp_path)

    def counting(file, **options):
        handle = real(file, **options)
        read = handle.read
        handle.read = lambda size: fetched.append(size) or read(size)
        return handle

    monkeypatch.setattr(File, "open", counting)
    blocks = [source.reader(k, k + rows // 16, ["x"]) for k in range(0, rows, rows // 16)]
    first = blocks[0]()
    assert 0 < sum(fetched) < x.nbytes / 3
    assert np.array_equal(pa.concat_tables([first, *(read() for read in blocks[1:])])["x"], x)
    assert sum(fetched) < 1.2 * x.nbytes


def test_the_list_is_frozen_and_a_change_is_an_error(place):
    for name in "abc":
        put(f"{place}/{name}.parquet", {"x": [1.0]})
    source = opened(place)
    assert opened(place).fingerprint == source.fingerprint
    put(f"{place}/d.parquet", {"x": [2.0]})
    assert whole(source).num_rows == 3
    assert opened(place).fingerprint != source.fingerprint
    put(f"{place}/a.parquet", {"x": [3.0]})
    put(f"{place}/b.parquet", b"PAR1")
    fs, path = filesystem(place)
    fs.rm_file(f"{path}/c.parquet")
    for k, fault in enumerate(["a.parquet changed", "b.parquet changed", "c.parquet was deleted"]):
        with pytest.raises(InputError, match=fault):
            source.reader(k, k + 1, ["x"])()


@pytest.mark.parametrize("damage", [lambda it: it[:-9], lambda it: it[:4] + bytes(60) + it[64:]])
def test_a_damaged_file_is_named(tmp_path, damage):
    path = tmp_path / "a.parquet"
    put(str(path), {"x": np.arange(100)})
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"a\.parquet is not a readable Parquet file: [^\n]*$"):
        whole(opened(path))
