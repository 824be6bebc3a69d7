"""The output step of CONTRIBUTING.md is one file, and works on every route."""

import re
import subprocess
import sys
from pathlib import Path

CONTRIBUTING = Path(__file__).parents[2] / "CONTRIBUTING.md"

# The file lies in a second folder of the package, which is how it would be found in the first.
PRELUDE = """
import importlib.util, sys, numpy as np
spec = importlib.util.find_spec("itl_dist.calibration")
spec.submodule_search_locations.append(sys.argv[1])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
import itl_dist
rng = np.random.default_rng(0)
X, y = rng.random((1500, 2)), rng.pareto(2, 1500)
"""
FIT = """
model = itl_dist.InfiniteQuantileRegressor(kernel="linear", effort="fast").fit(X[:1000], y[:1000])
assert np.allclose(model.predict(X, 1 - 1e-12), y[:1000].max())
model.calibrate(X[1000:], y[1000:]).save(sys.argv[1] + "/model")
"""
LOAD = """
found = itl_dist.load(sys.argv[1] + "/model").predict(X, 1 - 1e-12)
assert np.allclose(found, y[:1000].max())
"""


def test_a_step_in_one_file_is_fitted_kept_stored_and_loaded(tmp_path):
    section = CONTRIBUTING.read_text().split("### Adding an output step")[1]
    (tmp_path / "ceiling.py").write_text(re.search(r"```py\n(.*?)```", section, re.S)[1])
    for script in (FIT, LOAD):
        subprocess.run([sys.executable, "-c", PRELUDE + script, tmp_path], check=True, timeout=300)
