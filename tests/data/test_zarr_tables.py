import datetime
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
import zarr

from itl_dist._util.errors import InputError
from itl_dist._util.locations import filesystem
from itl_dist._util.progress import Monitor
from itl_dist.data.sources.zarr_source import ZarrSource
from itl_dist.data.writers.zarr_table import write_zarr

pytestmark = pytest.mark.filterwarnings("ignore:.*are not stored")

NOON = datetime.datetime(2024, 5, 6, 12)


def read(location, start=0, stop=None, columns=None):
    source = ZarrSource.open(location, Monitor())
    reader = source.reader(start, stop or source.rows, columns or source.columns)
    return pickle.loads(pickle.dumps(reader))()


@pytest.mark.parametrize("version", [2, 3])
def test_a_frame_stored_by_xarray(tmp_path, version):
    frame = pd.DataFrame(
        {
            "flag": [True, False] * 5,
            "n": range(10),
            "name": np.array(list("abcdéfghij"), object),
            "packed": [np.nan, *np.arange(9) / 2],
            "when": [*pd.date_range(NOON, periods=9), pd.NaT],
            "x": [*np.arange(9.0), np.nan],
        }
    )
    dataset = frame.to_xarray().assign(name=("index", frame["name"].to_numpy(object)))
    encoding = {name: {"chunks": (3,)} for name in frame}
    encoding["packed"] |= {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}
    dataset.to_zarr(tmp_path / "t", zarr_format=version, encoding=encoding, consolidated=False)
    expected = pa.table(frame)
    assert read(tmp_path / "t").to_pydict() == expected.to_pydict()
    assert read(tmp_path / "t", 2, 7).to_pydict() == expected[2:7].to_pydict()


def test_a_matrix_is_a_column_for_each_label_or_index(tmp_path):
    X = np.arange(12.0).reshape(6, 2)
    labels = {"input": np.array(["age", "size"], object)}
    xr.Dataset({"X": (("row", "input"), X)}, labels).to_zarr(tmp_path / "a", consolidated=False)
    assert read(tmp_path / "a").to_pydict() == {"X_age": [*X[:, 0]], "X_size": [*X[:, 1]]}
    group = zarr.open_group(tmp_path / "b")
    group.create_array("X", data=X, chunks=(2, 1), shards=(4, 2))
    assert read(tmp_path / "b", 3, 5).to_pydict() == {"X_0": [6, 8], "X_1": [7, 9]}
    group.create_array("y", data=np.ones(5))
    with pytest.raises(InputError, match="'X' has 6 rows, but 'y' 5"):
        read(tmp_path / "b")
    with pytest.raises(InputError, match="is a single array"):
        read(tmp_path / "b/y")


def test_a_block_needs_only_its_chunks_and_notices_their_change(tmp_path):
    group = zarr.open_group(tmp_path)
    for name in "xy":
        group.create_array(name, data=np.arange(1, 7), chunks=(2,))
    source = ZarrSource.open(tmp_path, Monitor())
    (tmp_path / "y/c/0").unlink()
    (tmp_path / "x/c/2").write_bytes(b"other")
    assert source.reader(0, 4, ["x"])()["x"].to_pylist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match="x/c/2 changed"):
        source.reader(3, 5, ["x"])()
    with pytest.raises(InputError, match="y/c/0 was deleted"):
        source.reader(0, 1, ["y"])()
    with pytest.raises(InputError, match="x cannot be read as zarr"):
        read(tmp_path)


def test_predictions_read_back_here_and_in_xarray(place, monkeypatch):
    monkeypatch.setattr("itl_dist.data.writers.zarr_table.CHUNK_ROWS", 2)
    table = pa.table(
        {
            "q0.5": [0.0, 0.0, None, 3.5, 4.0],
            "id": [2**60 + 1, 2, 3, 4, 5],
            "count": [1, 2, 3, 4, None],
            "flag": [True, False, True, True, False],
            "maybe": [True, False, None, True, False],
            "name": pa.array(["a", "é", None, "a", "b"]).dictionary_encode(),
            "when": [NOON, None, NOON, NOON, NOON],
        }
    )
    out = f"{place}/out.zarr"
    assert write_zarr([table[:1], table[1:1], table[1:]], out) == 5
    assert read(out).to_pydict() == table.to_pydict()
    dataset = xr.open_zarr(out)
    assert dataset.sizes == {"row": 5}
    assert dataset["flag"].dtype == bool
    assert dataset["id"].values[0] == 2**60 + 1
    assert [int(dataset[it].isnull().sum()) for it in ("count", "maybe", "when")] == [1, 1, 1]


def test_predictions_that_lost_a_chunk_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("itl_dist.data.writers.zarr_table.CHUNK_ROWS", 2)
    fine = NOON.replace(microsecond=1)
    table = pa.table({"n": [0, 0, 0, 0, 1], "day": [None, None, NOON, fine, None], "row": range(5)})
    write_zarr([table], tmp_path / "out.zarr")
    assert read(tmp_path / "out.zarr").to_pydict() == table.to_pydict()
    (tmp_path / "out.zarr/n/c/1").unlink()
    with pytest.raises(InputError, match="some chunks of 'n' are missing"):
        read(tmp_path / "out.zarr")


def test_long_identifiers_with_gaps_stay_exact(tmp_path):
    write_zarr([pa.table({"id": [2**60 + 1, None]})], tmp_path / "out.zarr")
    assert read(tmp_path / "out.zarr").to_pydict() == {"id": [str(2**60 + 1), None]}


def test_only_earlier_predictions_are_replaced_and_only_by_whole_ones(place):
    def failing():
        yield pa.table({"a": np.zeros(2**18 + 1)})
        raise InputError("bad row")

    fs, path = filesystem(place)
    out = f"{place}/out.zarr"
    write_zarr([pa.table({"a": [1.0, 2.0]})], out)
    before = fs.find(path)
    with pytest.raises(InputError, match="bad row"):
        write_zarr(failing(), out)
    assert fs.find(path) == before
    assert read(out).to_pydict() == {"a": [1, 2]}
    assert write_zarr([pa.table({"b": pa.array([], pa.float64())})], out) == 0
    assert read(out).to_pydict() == {"b": []}
    fs.pipe_file(f"{path}/out.zarr/notes.txt", b"mine")
    with pytest.raises(InputError, match="not earlier predictions"):
        write_zarr([pa.table({"a": [1.0]})], out)
    assert fs.cat_file(f"{path}/out.zarr/notes.txt") == b"mine"


def test_arrays_that_xarray_did_not_write(tmp_path):
    group, values = zarr.open_group(tmp_path), np.array([-9.0, 0.0])
    group.create_array("a", data=values, dimension_names=["row"], attributes={"_FillValue": -9.0})
    group.create_array("b", data=values, attributes={"_ARRAY_DIMENSIONS": ["row"]})
    assert read(tmp_path).to_pydict() == {"a": [None, 0], "b": [-9, 0]}
    group = zarr.open_group(tmp_path / "old", zarr_format=2)
    group.create_array("c", data=np.array([b"a", b""]))
    assert read(tmp_path / "old").to_pydict() == {"c": ["a", None]}
