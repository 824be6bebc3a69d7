import functools
import tarfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import itl_dist
from itl_dist.storage.models import load_model
from tests.released.freeze import simulate, widened

RELEASES = Path(__file__).parents[1] / "released"


@pytest.fixture(autouse=True)
def _no_notices():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", itl_dist.ItlWarning)
        yield


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder of this release's frozen models, which between them hold every record."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(RELEASES / f"{itl_dist.__version__}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def stored(released):
    """The frozen model of a name."""
    return functools.cache(lambda name: load_model(released / name))


@pytest.fixture(scope="session")
def frame():
    """Rows for the frozen models, some with missing, new and wild values."""
    X = widened(simulate(400, 11)[0]).astype({"till": float})
    X.loc[0:9, "shop"], X.loc[10:19, "when"], X.loc[20:29, "till"] = "unseen", pd.NaT, np.nan
    X.loc[30:32, "x"], X.loc[33:34, "till"] = [9.0, -1e9, 1e9], [41, 2.5]
    X.loc[35:60, "shop"] = list(map(str, range(20, 8000, 310)))
    X.loc[61, "when"] = pd.Timestamp("2190-01-01", tz="UTC")
    return X
