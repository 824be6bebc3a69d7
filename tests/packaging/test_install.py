"""The package as it is installed: what its wheel holds, what it imports, where it caches."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder

from itl_dist import InfiniteQuantileRegressor

ROOT = Path(__file__).parents[2]

COMPILE = """
import json, numpy as np
from itl_dist.model import losses
from itl_dist.compute.interpolation import invert_rows
answer = invert_rows(np.arange(2.0), np.array([[0.0, 4.0]]), np.ones(1))[0]
loss = losses._compile(losses.crossing, "float32")
print(json.dumps([losses.__file__, answer, len(invert_rows.stats.cache_hits), loss.cache_hits]))
"""


def python(code, folder, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("wheel"))
    (path,) = WheelBuilder(str(ROOT)).build(directory=folder, versions=["standard"])
    with zipfile.ZipFile(path) as archive:
        yield archive


@pytest.fixture
def read_only(wheel, tmp_path):
    """An install with a file where each cache folder would go, which stops even root."""
    wheel.extractall(tmp_path / "site")
    for module in list(tmp_path.glob("site/**/__init__.py")):
        module.with_name("__pycache__").touch()
    return tmp_path / "site"


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel):
    files = [it for it in ROOT.glob("itl_dist/**/*") if "__pycache__" not in it.parts]
    expected = {it.relative_to(ROOT).as_posix() for it in files if it.is_file()}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert "itl_dist/py.typed" in expected
    (entry_points,) = (name for name in wheel.namelist() if name.endswith("entry_points.txt"))
    assert b"itl = " in wheel.read(entry_points)


def test_a_read_only_install_reuses_the_cache_in_the_home_folder(read_only, tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    module = str(read_only / "itl_dist" / "model" / "losses.py")
    assert python(COMPILE, read_only, **home) == [module, 0.25, 0, 0]
    assert python(COMPILE, read_only, **home) == [module, 0.25, 1, 1]


def test_a_read_only_install_works_with_nowhere_to_cache(read_only, tmp_path):
    (tmp_path / "file").touch()
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "file"))
    assert python(COMPILE, read_only, **home)[1:] == [0.25, 0, 0]


def test_an_upgrade_or_an_edit_in_another_file_compiles_again(read_only, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    python(COMPILE, read_only, **cache)
    for name, line in [("__init__.py", "__version__ += '.1'"), ("compute/lanes.py", "# Edited.")]:
        with open(read_only / "itl_dist" / name, "a") as module:
            print(line, file=module)
        assert python(COMPILE, read_only, **cache)[1:] == [0.25, 0, 0]


def test_a_full_disk_is_no_error_and_a_damaged_cache_is_replaced(read_only, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    assert python(full + COMPILE, read_only, **cache)[1:] == [0.25, 0, 0]
    indexes = list(tmp_path.glob("cache/**/*.nbi"))
    assert indexes
    for index in indexes:
        index.write_bytes(b"")
    assert python(COMPILE, read_only, **cache)[1:] == [0.25, 0, 0]
    assert python(COMPILE, read_only, **cache)[1:] == [0.25, 1, 1]


def test_loading_and_predicting_import_neither_prefect_nor_the_scheduler(tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = InfiniteQuantileRegressor(kernel="partition", n_trees=2, validation_fraction=0)
    model.fit(X, X[:, 0]).save(tmp_path / "model.zarr")
    code = f"""
import json, sys, itl_dist
answer = itl_dist.load({str(tmp_path / "model.zarr")!r}).predict([[1.0, 2.0]])[0]
print(json.dumps([answer, sorted({{"prefect", "distributed", "lightgbm"}} & set(sys.modules))]))
"""
    assert python(code, ROOT) == [model.predict([[1.0, 2.0]])[0], []]
