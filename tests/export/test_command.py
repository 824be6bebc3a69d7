"""``itl export``, the config's section, and the manual's script."""

import io
import re
import sys
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

import itl_dist
from itl_dist.export import check, tolerance
from itl_dist.workflows.config.policy import Export
from tests.export.running import run
from tests.fixtures.project import Project, sales

PAGE = Path(__file__).parents[2] / "docs/how-to/export.md"


def test_the_manuals_script_scores_a_csv(itl, released, frame, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    _, log = itl(f"export {released}/discovered --levels 0.05,0.5 --out model.onnx")
    assert "agrees with the model on 3,000" in " ".join(log.split())
    frame.to_csv("rows.csv", index=False)
    monkeypatch.setattr(sys, "argv", ["score.py", "model.onnx", "rows.csv"])
    script = re.search(r"^```py\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)[1]
    exec(script, {})
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert list(found) == ["0.05", "0.5"]
    expected = itl_dist.load(released / "discovered").predict(frame, [0.05, 0.5])
    np.testing.assert_allclose(found, expected, 0, 1e-4 * expected.std())

    numbers = list(frame.select_dtypes(float))
    frame[:3].assign(**dict.fromkeys(numbers, np.array([1, np.inf, 1]))).to_csv("rows.csv")
    with pytest.raises(SystemExit, match="cannot answer row 2"):
        exec(script, {})


@pytest.mark.parametrize(("flag", "name"), [("", "expectile"), ("--version 2", "svr")])
def test_a_registrys_version_goes_to_a_url(flag, name, itl, released, frame):
    itl(f"export {released}/registry {flag} --out memory://exports/{name}.onnx")
    memory = fsspec.filesystem("memory")
    found = run(memory.cat_file(f"exports/{name}.onnx"), frame)["predictions"]
    memory.rm("exports", recursive=True)
    np.testing.assert_allclose(found[:, 0], itl_dist.load(released / name).predict(frame), 0, 1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("forecast", "a forecaster cannot be exported"),
        ("quantile --levels 1.5", "level 1.5 is out of range"),
        ("quantile --levels low", "--levels takes numbers"),
        ("quantile --version 1", "is not a registry"),
        ("registry --version 9", "no version 9"),
        ("quantile --out model.csv", "must end in .onnx"),
    ],
)
def test_bad_requests(arguments, message, itl, released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in itl(f"export --out model.onnx {released}/{arguments}", fails=True)[1]
    assert list(tmp_path.iterdir()) == []


def test_a_failed_check_leaves_the_old_file(itl, released, tmp_path, monkeypatch):
    (out := tmp_path / "model.onnx").write_text("old")
    monkeypatch.setattr(tolerance, "_nearby_models", lambda model: [model])
    assert "is not written" in itl(f"export {released}/rounds --out {out}", fails=True)[1]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("package", ["onnx", "onnxruntime"])
def test_the_extra_is_named(package, itl, released, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    error = itl(f"export {released}/svr --out {tmp_path}/model.onnx", fails=True)[1]
    assert f"needs the package {package}: install itl-dist with its extra [onnx]" in error


def test_an_old_runtime_is_refused(itl, released, tmp_path, monkeypatch):
    monkeypatch.setattr(check.onnxruntime, "__version__", "1.24.4")
    error = itl(f"export {released}/svr --out {tmp_path}/model.onnx", fails=True)[1]
    assert "onnxruntime 1.24.4 is too old" in error


def test_the_configs_section():
    section = Export.model_validate({"out": "s3://models/v{version}.onnx", "levels": 0.9})
    assert (section.path(12), section.levels) == ("s3://models/v12.onnx", [0.9])
    with pytest.raises(ValidationError, match=r"must end in \.onnx"):
        Export(out="exports/")


def test_each_run_exports_the_current_version(tmp_path):
    project, rows = Project(tmp_path), sales(20, seed=99)
    project.configure(export={"out": "v{version}.onnx", "levels": [0.1, 0.5, 0.9]})
    project.put(sales(500))
    assert project.run().exported == str(tmp_path / "v1.onnx")
    found = run((tmp_path / "v1.onnx").read_bytes(), rows.drop(columns="units"))["predictions"]
    np.testing.assert_allclose(found, project.served(), atol=1e-4)
    project.configure(export={"out": "model.onnx", "levels": 7})
    with pytest.raises(itl_dist.ItlError, match="But the export section failed: level 7 is out"):
        project.run()
