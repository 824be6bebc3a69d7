"""A file gives its model's answers, for every kernel part, output step and task."""

from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest

import itl_dist
from itl_dist.export.blocks import BLOCK_ROWS
from itl_dist.export.file import to_onnx
from itl_dist.inference.predictor import Predictor
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import Groups
from itl_dist.model.steps.levels import Shift
from itl_dist.model.steps.means import MeanCorrection
from itl_dist.model.steps.tails import ParetoTail
from itl_dist.model.steps.typical import TypicalValues
from tests.export.running import run
from tests.released.freeze import SMALL

LEVELS = np.array([0.5, 1e-4, 0.02, 0.3, 0.9, 0.99, 0.9995])


def assert_close(found, expected, name=""):
    """Within 1e-4 of the answers' size, or of 1, which is about the targets' deviation."""
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, 1e-4, 1e-4, err_msg=name)
    else:
        assert found.tolist() == expected.tolist(), name


def assert_exported(model, frame, levels=LEVELS):
    expected = model.answer(Predictor.of(model).encode(frame)[0], levels)
    assert_close(run(to_onnx(model, levels).content, frame)["predictions"], expected)


def test_every_frozen_model_is_reproduced(released, stored, frame):
    names = [path.name for path in released.iterdir() if (path / "zarr.json").exists()]
    models = {name: stored(name) for name in names if isinstance(stored(name), Model)}
    assert len(models) >= 20
    for name, model in models.items():
        levels = LEVELS if model.task.fans_out else model.task.score_levels
        content = to_onnx(model, levels).content
        X, outputs = Predictor.of(model).encode(frame)[0], run(content, frame)
        assert_close(outputs["predictions"], model.answer(X, levels), name)
        assert outputs["valid"].all(), name
        if model.task.fans_out:
            assert (np.diff(outputs["predictions"][:, np.argsort(levels)]) >= 0).all(), name
        graph = onnx.load_from_string(content)
        assert {it.domain for it in graph.opset_import} == {"", "ai.onnx.ml"}


@pytest.mark.parametrize(
    ("name", "output", "expected"),
    [
        ("cost", "probability", lambda model, X: model.predict_proba(X)[:, 1]),
        ("level-set", "score", lambda model, X: model.score_samples(X)),
        ("expectile", "mean", lambda model, X: model.predict(X, 0.5)),
    ],
)
def test_further_answers(name, output, expected, released, stored, frame):
    found = run(to_onnx(stored(name)).content, frame)[output]
    assert_close(found[:, 0], expected(itl_dist.load(released / name), frame))


HEIGHTS, AMOUNTS = np.array([-1.0, 0.5, 2.0]), np.array([0.1, -0.1, 0.3])


@pytest.mark.parametrize(
    "step",
    [
        Shift(0.3, 0.2, pointwise=True),
        MeanCorrection(HEIGHTS, AMOUNTS, None, shifts=True),
        MeanCorrection(HEIGHTS, AMOUNTS, -0.2, shifts=True),
        MeanCorrection(HEIGHTS, AMOUNTS, -0.2, shifts=False),
        MeanCorrection(HEIGHTS[:1], AMOUNTS[:1], None, shifts=False, pivot=0.1),
        MeanCorrection(HEIGHTS, AMOUNTS, None, shifts=False, along_levels=True),
    ],
)
def test_steps_that_the_frozen_models_lack(step, stored, frame):
    model = stored("category")
    assert_exported(replace(model, steps=(*model.steps, step)), frame)


@pytest.mark.parametrize(
    ("sign", "floor", "shape", "limit", "unit_line"),
    [(-1, None, 0.2, 1e9, None), (1, None, 0.0, 1e9, (0.5, 0.1)), (1, -0.5, -0.3, 3.0, None)],
)
def test_tails(sign, floor, shape, limit, unit_line, stored, frame):
    model = stored("category")
    tail = ParetoTail(model.task.scale, sign, floor, 0.05, 0.03, shape, 1.2, limit, unit_line)
    assert_exported(replace(model, steps=(*model.steps, tail)), frame)


def test_an_exposure_with_groups_and_constraints(stored, frame):
    model = stored("exposure")
    exposure = replace(
        model.steps[-1],
        size_slope=0.4,
        typical=TypicalValues((0,), (0.25,)),
        groups=Groups(1, np.array([0.0, 2.0])),
        factors=np.array([0.5, 2.0, 1.1]),
    )
    assert_exported(replace(model, steps=(*model.steps[:-1], exposure)), frame)


def test_the_chi2_kernel_refuses_negative_inputs():
    X = pd.DataFrame(np.random.default_rng(0).gamma(2, size=(120, 3)), columns=list("abc"))
    model = itl_dist.InfiniteOneClassSVM(kernel="chi2", n_centers=32, max_iter=20).fit(X)
    outputs = run(to_onnx(model._stored()).content, pd.concat([X, -X[:1]]))
    assert_close(outputs["score"][:-1, 0], model.score_samples(X))
    assert outputs["valid"][:, 0].tolist() == [True] * len(X) + [False]


def test_level_sets_with_constant_and_paired_numbers(frame):
    flags = frame["open"].astype(float)
    X = frame[["x", "years", "shop"]].assign(constant=1.0, open=flags, closed=1 - flags)
    model = itl_dist.InfiniteOneClassSVM(n_centers=48, max_iter=20).fit(X[70:])
    X.loc[:3, "constant"], X.loc[4:20, "open"] = 2.0, 0.25
    assert_close(run(to_onnx(model._stored()).content, X)["score"][:, 0], model.score_samples(X))


@pytest.mark.parametrize("labels", [(False, True), (3, 7), (0.5, 1.5)])
def test_labels_keep_their_type(labels, stored, frame):
    model = stored("cost")
    model = replace(model, kernel=replace(model.kernel, task=replace(model.task, labels=labels)))
    found = run(to_onnx(model, [-1, 1]).content, frame[:1])["predictions"]
    assert found.tolist() == [list(labels)]
    assert found.dtype == np.array(labels).dtype


def test_counts_are_whole_numbers(frame):
    X, rng = frame[["x", "shop"]], np.random.default_rng(0)
    model = itl_dist.InfiniteQuantileRegressor(kernel="linear", **SMALL)
    model.fit(X, rng.poisson(3 + 4 * (X["x"] > 0)) / 10)
    found = run(to_onnx(model._stored(), LEVELS).content, X)["predictions"]
    assert found.tolist() == model.predict(X, LEVELS).tolist()
    assert (found == found.round(1)).all()


def test_constraints_hold(stored, frame):
    rising = frame.loc[[70] * 500].assign(x=np.linspace(-4, 4, 500))
    found = run(to_onnx(stored("monotone"), LEVELS).content, rising)["predictions"]
    assert (np.diff(found, axis=0) >= 0).all()
    assert (found[-1] > found[0] + 1).all()


@pytest.mark.parametrize("rows", [0, 1, 2 * BLOCK_ROWS + 5])
def test_any_number_of_rows(rows, stored, frame):
    content, picked = to_onnx(stored("rounds"), LEVELS).content, np.arange(rows) % len(frame)
    found = run(content, frame.iloc[picked])["predictions"]
    assert found.shape == (rows, len(LEVELS))
    assert_close(found, run(content, frame)["predictions"][picked])
