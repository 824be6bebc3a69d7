"""Models and registries that earlier releases stored still give the answers that they gave."""

import json
import re
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import itl_dist

HERE = Path(__file__).parent
ARCHIVES = sorted(HERE.glob("*.tar.xz"))
NOT_IN_NEW_MODELS = {
    "checkpoints.py",
    "migration.py",
    "panel_scaled.py",
    "tabulated.py",
    "training",
}


def members(archive):
    with tarfile.open(archive) as opened:
        return {it.name: opened.extractfile(it).read() for it in opened if it.isfile()}


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_release_is_reproduced(archive, saved_again, tmp_path):
    for name, content in members(archive).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    for name, calls in json.loads((tmp_path / "answers.json").read_text()).items():
        estimator, rows = itl_dist.load(tmp_path / name), tmp_path / f"{name}.parquet"
        if saved_again:
            estimator.save(tmp_path / "again")
            estimator = itl_dist.load(tmp_path / "again")
        X = pd.read_parquet(rows if rows.exists() else tmp_path / "rows.parquet")
        for method, arguments, expected in calls:
            found = getattr(estimator, method)(X, *arguments)
            if found.dtype.kind == "f":  # Processors round float32 features differently.
                np.testing.assert_allclose(found, expected, 1e-4, 1e-4, err_msg=f"{name}.{method}")
            else:
                assert found.tolist() == expected, f"{name}.{method}"


def test_this_release_has_frozen_every_record_of_a_model():
    archive = HERE / f"{itl_dist.__version__}.tar.xz"
    assert archive.exists(), "run: python -m tests.released.freeze"
    package = Path(itl_dist.__file__).parent
    sources = [
        it
        for it in package.rglob("*.py")
        if not NOT_IN_NEW_MODELS & {*it.relative_to(package).parts}
    ]
    defined = {name for it in sources for name in re.findall(r'@record\("(\w+)"', it.read_text())}
    frozen = set(
        re.findall(r'"record": "(\w+)"', b"".join(members(archive).values()).decode("latin-1"))
    )
    assert frozen == defined
