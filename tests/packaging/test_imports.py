"""Using a stored model imports no training code."""

import subprocess
import sys
import tarfile
from pathlib import Path

import itl_dist

ARCHIVE = Path(__file__).parents[1] / "released" / f"{itl_dist.__version__}.tar.xz"
SCRIPT = """
import sys, warnings, pandas as pd, itl_dist
warnings.simplefilter("ignore")
for name, rows in {"rounds": "rows", "registry": "rows", "forecast": "forecast"}.items():
    itl_dist.load(name).predict(pd.read_parquet(f"{rows}.parquet"))
heavy = "itl_dist.training", "lightgbm", "prefect", "distributed", "onnx"
print([name for name in sys.modules if name.startswith(heavy)])
"""


def test_load_and_predict_import_nothing_from_training(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    found = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, text=True)
    assert found == "[]\n"
