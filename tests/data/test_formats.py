import json

import numcodecs
import numpy as np
import pandas as pd
import pytest
import zarr

from itl_dist._util.errors import InputError
from itl_dist.data.sources import files
from itl_dist.data.sources.formats import Format
from itl_dist.data.sources.listing import list_files
from itl_dist.data.sources.parquet import ParquetSource


def open_current(given):
    """A table like Delta's, whose log says which of its files count."""
    (log,) = list_files(f"{given.location}/_log/current")
    return ParquetSource.open(list_files(f"{given.location}/{log.content().decode()}"))


def test_a_new_format_needs_only_its_place_in_the_list(read, tmp_path, monkeypatch):
    logged = Format(lambda given: given.holds("_log"), open_current)
    monkeypatch.setattr(files, "FORMATS", (logged, *files.FORMATS))
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "old.parquet")
    pd.DataFrame({"x": [2]}).to_parquet(tmp_path / "new.parquet")
    assert read(tmp_path) == {"x": [2, 1]}
    (tmp_path / "_log").mkdir()
    (tmp_path / "_log/current").write_text("new.parquet")
    (tmp_path / "stray.csv").write_text("x\n3\n")  # Parquet would refuse it, if it were asked.
    assert read(tmp_path) == {"x": [2]}


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_chunk_that_is_not_stored_gets_a_notice(read, heard, tmp_path, monkeypatch, version):
    notices = []
    monkeypatch.setattr(heard, "notice", notices.append)
    group = zarr.open_group(tmp_path, zarr_format=version)
    group.create_array("whole", data=np.array([1, 0, 3]), chunks=(2,))
    assert read(tmp_path) == {"whole": [1, 0, 3]}
    assert not notices
    group.create_array("cut", shape=(3,), dtype=int, chunks=(2,))[:2] = 7
    assert read(tmp_path)["cut"] == [7, 7, 0]
    (notice,) = notices
    assert "chunks of 'cut' are not stored" in str(notice)


def test_a_pickled_zarr_array_is_refused(read, tmp_path):
    zarr.open_group(tmp_path, zarr_format=2).create_array("x", data=np.arange(3))
    path = tmp_path / "x/.zarray"
    pickled = {"filters": [numcodecs.Pickle().get_config()]}
    path.write_text(json.dumps(json.loads(path.read_text()) | pickled))
    with pytest.raises(InputError, match="it is pickled"):
        read(tmp_path)
