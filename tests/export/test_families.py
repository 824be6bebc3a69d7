"""Files of the LASSO, classifiers, several targets and censored targets."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import itl_dist
from itl_dist._util.errors import InputError, ItlError
from itl_dist.data.rows import Rows
from itl_dist.export import forest as exported_forest
from itl_dist.export import hazards
from itl_dist.export.bases import part_product
from itl_dist.export.check import open_session
from itl_dist.export.curves import Curves
from itl_dist.export.file import to_onnx
from itl_dist.export.graph import placeholder
from itl_dist.export.serialize import serialize
from itl_dist.export.steps.base import apply_step
from itl_dist.export.tasks import task_answer
from itl_dist.inference.classes import probabilities
from itl_dist.inference.predictor import Predictor
from itl_dist.model.bases.columns import ColumnBasis
from itl_dist.model.bases.forest import ForestSpread, ForestVotes
from itl_dist.model.steps.base import Groups
from itl_dist.model.steps.classes import GroupLogits, LogitMap
from itl_dist.model.tasks.classes import ManyClassTask
from itl_dist.model.tasks.hazards import Intervals
from itl_dist.storage.models import save_model
from itl_dist.training.stacking.forest import grow_trees
from tests.export.running import run
from tests.fixtures import forms

LINEAR = {"kernel": "linear", "effort": "fast", "max_iter": 30, "n_jobs": 1}
LEVELS = np.array([0.5, 0.001, 0.1, 0.9, 0.9999])


@pytest.fixture(scope="module")
def rows():
    X = forms.inputs(200, 1)[0]
    X.loc[0:4, "x"], X.loc[5:9, "shop"], X.loc[10:14, "shop"] = np.nan, "unseen", None
    return X


def encoded(model, X):
    return Predictor.of(model).encode(X)[0]


def metadata(content, key):
    return json.loads(open_session(content).get_modelmeta().custom_metadata_map[key])


def with_part(model, part):
    """The model with one more dense part, whose coefficients are random."""
    kernel = model.kernel
    added = np.random.default_rng(0).normal(0, 0.3, (part.size, kernel.coefficients.shape[1]))
    basis = replace(kernel.basis, parts=(*kernel.basis.parts, part))
    coefficients = np.vstack([kernel.coefficients, added.astype(kernel.coefficients.dtype)])
    return replace(model, kernel=replace(kernel, basis=basis, coefficients=coefficients))


# The LASSO.


@pytest.fixture(scope="module")
def lasso(frame):
    X = frame[["x", "shop", "when", "till", "open"]][70:].dropna()
    y = 2 * X["x"] + (X["shop"] == X["shop"].iloc[0]) + np.sin(X["when"].dt.hour)
    noise = np.random.default_rng(0).normal(0, 0.3, len(X))
    return itl_dist.InfiniteLasso(n_jobs=1).fit(X, 1e-6 * (y + noise))


def test_the_lasso_answers_along_its_path(lasso, frame):
    levels = [0.2, 0, 0.003]
    outputs = run(to_onnx(lasso._stored(), levels).content, frame)
    assert_allclose(outputs["predictions"], lasso.predict(frame, levels), 1e-9, 1e-15)
    assert_allclose(outputs["mean"][:, 0], lasso.predict(frame), 1e-9, 1e-15)


def test_the_lasso_is_constant_at_the_largest_penalty(lasso, frame):
    found = run(to_onnx(lasso._stored(), [1]).content, frame)["predictions"]
    assert_allclose(found, lasso.predict(frame[:1], 1)[0], 1e-9)


def test_the_lassos_file_holds_only_the_asked_levels(lasso):
    usual, whole = to_onnx(lasso._stored()), lasso._stored().kernel.anchors.grid
    assert usual.levels.tolist() == [lasso._stored().task.default_level]
    assert len(usual.content) < len(to_onnx(lasso._stored(), whole).content) - 100 * len(whole)


def test_the_check_of_a_lasso_does_not_depend_on_the_targets_unit(lasso, monkeypatch):
    right = part_product.functions[ColumnBasis]
    monkeypatch.setitem(part_product.functions, ColumnBasis, lambda *given: right(*given) * 1.0001)
    with pytest.raises(ItlError, match="failed its check"):
        to_onnx(lasso._stored())


# Classes.


@pytest.fixture(scope="module")
def classifier():
    """With a forest and both steps, and labels that are not in sorted order."""
    X, y, _ = forms.classes(200)
    model = itl_dist.InfiniteCostClassifier(**LINEAR).fit(X, y)._stored()
    votes = Rows(encoded(model, X), (y[:, None] == forms.CLASSES) * 1.0, np.ones(len(y)))
    model = with_part(model, ForestVotes(grow_trees(votes, 5, True, 0, 1).forest(0.02, 1), 0.01))
    shifts = np.random.default_rng(0).normal(size=(4, 4))
    steps = LogitMap(0.8, shifts[0]), GroupLogits(shifts[1:], Groups(2, np.arange(2.0)))
    task = replace(model.task, labels=("dog", "é", "a$b$", "cat"))
    return replace(model, kernel=replace(model.kernel, task=task), steps=(*steps, *model.steps))


def test_many_classes(classifier, rows):
    content, X = to_onnx(classifier).content, encoded(classifier, rows)
    outputs = run(content, rows)
    assert metadata(content, "classes") == forms.CLASSES.tolist()
    assert_allclose(outputs["probabilities"], probabilities(classifier, "")(X), 0, 1e-5)
    assert outputs["predictions"].tolist() == classifier.answer(X, np.zeros(1)).tolist()
    assert (outputs["predictions"][:, 0] == forms.CLASSES[outputs["probabilities"].argmax(1)]).all()
    with pytest.raises(InputError, match="more than two classes"):
        to_onnx(classifier, [0.5])


def test_two_classes_are_sorted_though_the_first_is_positive(rows):
    X, y, _ = forms.classes(200)
    model = itl_dist.InfiniteCostClassifier(positive_class=False, **LINEAR).fit(X, y == "cat")
    outputs = run(content := to_onnx(model._stored()).content, rows)
    assert metadata(content, "classes") == model.classes_.tolist() == [False, True]
    assert_allclose(outputs["probabilities"], model.predict_proba(rows), 0, 1e-5)
    assert_allclose(outputs["probability"][:, 0], outputs["probabilities"][:, 0])


def test_the_check_finds_a_slightly_wrong_logit(classifier, monkeypatch):
    right = apply_step.functions[LogitMap]

    def moved(step, earlier, X):
        return right(replace(step, shifts=step.shifts + np.array([0, 2e-3, 0, 0])), earlier, X)

    monkeypatch.setitem(apply_step.functions, LogitMap, moved)
    with pytest.raises(ItlError, match="'probabilities' differ"):
        to_onnx(classifier)


def test_the_check_finds_wrong_labels(classifier, monkeypatch):
    right = task_answer.functions[ManyClassTask]

    def least_probable(task, curves, levels):
        return right(task, Curves.of(curves.grid, -curves.values), levels)

    monkeypatch.setitem(task_answer.functions, ManyClassTask, least_probable)
    with pytest.raises(ItlError, match="'predictions' differ"):
        to_onnx(classifier)


def test_the_check_finds_wrong_ties_in_a_forest(classifier, monkeypatch):
    monkeypatch.setattr(exported_forest, "AT_MOST", 1)  # ONNX's code for "less than".
    with pytest.raises(ItlError, match="failed its check"):
        to_onnx(classifier)


def test_a_tree_may_be_one_leaf(classifier, rows):
    X = encoded(classifier, rows)
    alike = Rows(X, np.tile(np.eye(4)[2], (len(X), 1)), np.ones(len(X)))
    model = with_part(
        classifier, ForestVotes(grow_trees(alike, 2, True, 0, 1).forest(0.02, 1), 0.01)
    )
    found = run(to_onnx(model).content, rows)["probabilities"]
    assert_allclose(found, probabilities(model, "")(X), 0, 1e-5)


# Several targets.

TREES = 3


@pytest.fixture(scope="module")
def joint():
    """Its members share a forest."""
    X, Y = forms.targets(200)
    model = itl_dist.InfiniteQuantileRegressor(**LINEAR).fit(X, Y)._stored()
    outputs = Rows(encoded(model, X), (Y / Y.std()).to_numpy(), np.ones(len(Y)))
    forest = grow_trees(outputs, TREES, False, 0, 1).forest(0.02, 1)
    members = [
        with_part(it, ForestSpread(replace(forest), k)) for k, it in enumerate(model.members)
    ]
    return replace(model, members=tuple(members))


def test_several_targets_share_one_file_and_one_forest(joint, rows):
    content, X = to_onnx(joint, LEVELS).content, encoded(joint, rows)
    expected = np.stack([model.answer(X, LEVELS) for model in joint.models], axis=1)
    assert_allclose(run(content, rows)["predictions"], expected, 1e-5, 1e-4)
    assert metadata(content, "targets") == forms.TARGETS
    assert run(content, rows[:0])["predictions"].shape == (0, 3, len(LEVELS))
    outputs = run(content, pd.concat([rows[20:21], rows[:1].assign(z=np.inf)]))
    assert np.isnan(outputs["predictions"]).all(axis=(1, 2)).tolist() == [False, True]

    [scan] = (it for it in onnx.load_from_string(content).graph.node if it.op_type == "Scan")
    nodes = onnx.helper.get_node_attr_value(scan, "body").node
    trees = [it for it in nodes if it.op_type == "TreeEnsemble"]
    splits = [onnx.helper.get_node_attr_value(it, "nodes_splits") for it in trees]
    assert sum(it.data_type == onnx.TensorProto.FLOAT for it in splits) == TREES


def test_the_check_covers_the_last_target(joint, monkeypatch):
    right = part_product.functions[ForestSpread]

    def mixed_up(basis, X, coefficients):
        return right(replace(basis, output=min(basis.output, 1)), X, coefficients)

    monkeypatch.setitem(part_product.functions, ForestSpread, mixed_up)
    with pytest.raises(ItlError, match="'predictions' of 'faults' differ"):
        to_onnx(joint)


def test_one_target_alone(joint, rows, itl, released, tmp_path):
    save_model(joint, tmp_path / "model")
    out = tmp_path / "model.onnx"
    itl(f"export {tmp_path}/model --target cool --levels 0.9 --out {out}")
    expected = itl_dist.load(tmp_path / "model").predict(rows, [0.9])[:, 1]
    assert_allclose(run(out.read_bytes(), rows)["predictions"], expected, 0, 1e-4)
    for model, message in [
        (tmp_path / "model", "'warm' is not one of the targets"),
        (released / "level-set", "fitted with no target"),
        (released / "forecast", "a forecaster cannot be exported"),
        (f"{released}/registry --version 2", "'warm' is not one of the targets"),
    ]:
        assert message in itl(f"export {model} --target warm --out {out}", fails=True)[1]


# Censored targets.


def test_a_censored_model_needs_no_flag(rows):
    X, y = forms.durations(300)[:2]
    model = itl_dist.InfiniteQuantileRegressor(censored_column="open", **LINEAR).fit(X, y)
    found = run(to_onnx(model._stored(), LEVELS).content, rows)["predictions"]
    assert_allclose(found, model.predict(rows, LEVELS), 1e-5, 1e-5)


@pytest.mark.parametrize("count", [1, 2, 49])
def test_quantiles_of_extreme_hazards(count):
    rng, grid = np.random.default_rng(0), np.linspace(-3.6, 3.6, 49)
    intervals = Intervals(np.sort(rng.normal(size=count + 1)), np.arange(count))
    logits = rng.normal(size=(600, count)) * rng.uniform(0, 8, (600, 1))
    logits += np.linspace(-30, 30, 600)[:, None]
    given = placeholder("logits", float).reshape(-1, count)
    outputs = {
        "z": hazards.normal_scores(hazards.cumulative_hazards(given), count),
        "u": hazards.quantiles(intervals, given, grid),
    }
    content = serialize({"logits": given.inputs[0]}, outputs, {"z": (count,), "u": (49,)}, {})
    z, u = open_session(content).run(None, {"logits": logits.reshape(-1, 1)})
    assert_allclose(z, intervals.positions(logits), 0, 1e-7)
    assert_allclose(u, intervals.quantiles(logits, grid), 0, 1e-5)
