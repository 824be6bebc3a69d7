"""A model is stored as docs/reference/format.md says, and nothing else is taken for one."""

import hashlib
import json
import shutil
import struct
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
import zarr

from itl_dist import load
from itl_dist._util.errors import StoreError
from itl_dist.storage.format import checksum, digest
from itl_dist.storage.models import load_model, save_model


@pytest.fixture(scope="module")
def original(old, tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "m.zarr"
    old.save(path)
    return path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "m.zarr")


def edit(file, change, sign=False):
    document = json.loads(file.read_text())
    change(document["attributes"] if document["node_type"] == "group" else document)
    if sign:
        del document["attributes"]["checksum"]
        document["attributes"]["checksum"] = digest(document["attributes"])
    file.write_text(json.dumps(document))


def kernel(attributes):
    return attributes["content"]["fields"]["kernel"]["fields"]


def refused(path, reason):
    with pytest.raises(StoreError, match=rf"^cannot load the model at \S*m\.zarr: .*{reason}.*$"):
        load(path)


def test_plain_xarray_reads_it_without_a_warning(place, old):
    old.save(f"{place}/m.zarr")
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        dataset = xr.open_zarr(f"{place}/m.zarr")
    assert dataset["coefficients"].dims == ("feature", "eigenfunction")
    assert dataset["basis_parts_0_centers"].dims == ("center", "coordinate")
    assert dataset.coords["anchors_levels"].dims == ("anchor",)
    assert np.array_equal(dataset["coefficients"], old._model.kernel.coefficients)
    assert set(dataset["encoder_columns_1_categories"].values) == {"a", "é", "nan"}
    assert dataset.sizes["encoder_columns_2_category"] == 2
    assert dataset.attrs["format_version"] == 3
    assert dataset.attrs["settings"]["n_centers"] == 16


def test_checksums_follow_their_specification():
    def sha(data):
        return hashlib.sha256(data).hexdigest()

    expected = sha(b"float32 2,2 " + struct.pack("<4f", 1, 2, 3, 4))
    for array in (np.array([[1, 2], [3, 4]], ">f4"), np.array([[1, 3], [2, 4]], "<f4").T):
        assert checksum(array) == expected
    assert checksum(np.array(["é", "b"], object)) == sha(rb'["\u00e9","b"]')
    assert digest({"b": [1, 1.0, 1e-7], "a": None}) == sha(b'{"a":null,"b":[1,1.0,1e-07]}')


def test_unusual_numbers_survive_in_strict_json(old, tmp_path):
    model = old._stored()
    odd = {"a": [np.inf, -np.inf], "b": np.float32(0.5), "c": np.nan, "d": 2**70}
    penalty = replace(model.kernel.penalty, crossing=np.inf)
    save_model(
        replace(model, kernel=replace(model.kernel, penalty=penalty), summary=odd), tmp_path / "m"
    )
    json.loads((tmp_path / "m/zarr.json").read_text(), parse_constant=pytest.fail)
    loaded = load_model(tmp_path / "m")
    np.testing.assert_equal(loaded.summary, odd)
    assert loaded.kernel.penalty.crossing == np.inf


@pytest.mark.parametrize("name", ["zarr.json", "coefficients/zarr.json", "coefficients/c/0/0"])
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_missing_or_truncated_file_is_named(path, name, kept):
    content = (path / name).read_bytes()
    (path / name).unlink()
    if kept is not None:
        (path / name).write_bytes(content[: int(kept * len(content))])
    lost_chunk = kept is None and name.endswith("0")
    refused(path, "'coefficients' fails its checksum" if lost_chunk else name.split("/")[0])


@pytest.mark.parametrize(
    ("name", "value"), [("bias", 0.125), ("encoder_columns_1_categories", "z")]
)
def test_an_altered_value_is_named(path, name, value):
    zarr.open_array(path / name, mode="r+")[0] = value
    refused(path, f"'{name}' fails its checksum")


def test_altered_attributes_are_refused(path):
    edit(path / "zarr.json", lambda it: kernel(it)["anchors"]["fields"].pop("warped"))
    refused(path, "attributes .* fail their checksum")


def test_an_enormous_shape_is_not_allocated(path):
    grid = {"name": "regular", "configuration": {"chunk_shape": [2**40]}}
    edit(path / "bias/zarr.json", lambda it: it.update(shape=[2**40], chunk_grid=grid))
    refused(path, "'bias' .* past 8 GiB")


def test_no_other_codec_is_run(path):
    edit(path / "bias/zarr.json", lambda it: it["codecs"].append({"name": "numcodecs.pickle"}))
    refused(path, "'bias' .* codecs are not those of a model")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda it: it.update(format_version=4, content=None), "format version 4"),
        (lambda it: kernel(it)["task"].update(record="odd"), "the record 'odd'"),
        (lambda it: it["content"]["fields"].update(odd=1), "the field 'odd'"),
        (lambda it: kernel(it).update(bias={"odd": 1}), "the kind 'odd'"),
    ],
)
def test_whatever_is_unknown_asks_for_a_newer_release(path, change, named):
    edit(path / "zarr.json", change, sign=True)
    refused(path, f"{named}.* needs a newer release of itl-dist")


def test_a_newer_format_is_not_overwritten(path, old):
    edit(path / "zarr.json", lambda it: it.update(format_version=4))
    with pytest.raises(StoreError, match=r"cannot save .* format version 4"):
        old.save(path)


def test_a_field_that_older_models_lack_takes_its_default(path, old, frame):
    edit(path / "zarr.json", lambda it: it["content"]["fields"].pop("conformal"), sign=True)
    X = frame.drop(columns="y")
    assert np.array_equal(load(path).predict(X), old.predict(X))


def test_a_new_process_loads_without_unpickling(original, new, tmp_path):
    new.save(tmp_path / "trees")
    script = """
import sys
from itl_dist.storage.models import load_model
sys.addaudithook(lambda event, _: event.startswith("pickle.") and sys.exit(event))
print(*(load_model(path).task.name for path in sys.argv[1:]))
"""
    command = [sys.executable, "-c", script, original, tmp_path / "trees"]
    assert subprocess.check_output(command, text=True, timeout=120) == "quantile quantile\n"
