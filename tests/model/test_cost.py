import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, log_loss, recall_score

from itl_dist import InfiniteCostClassifier, load
from itl_dist.data.rows import Rows
from itl_dist.inference.metrics import Totals

CHEAP = {"kernel": "linear", "validation_fraction": 0, "n_jobs": 1}


def simulate(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    chance = expit(3 * X[:, 0] - 1)
    return X, rng.random(rows) < chance, chance


X, Y, _ = simulate(4000, 0)
X_NEW, Y_NEW, CHANCE = simulate(5000, 1)


@pytest.fixture(scope="module", params=["logistic", "hinge"])
def model(request):
    return InfiniteCostClassifier(surrogate=request.param, kernel="linear", n_jobs=1).fit(X, Y)


def test_probabilities_are_near_the_true_ones(model):
    assert np.abs(model.predict_proba(X_NEW)[:, 1] - CHANCE).mean() < 0.02


@pytest.mark.parametrize("ratio", [1e-4, 0.01, 0.1, 1, 7, 999, 1e4])
def test_decisions_follow_the_bayes_rule_at_any_cost_ratio(model, ratio):
    line = np.c_[np.linspace(-6, 6, 1201), np.zeros(1201)]
    flags = model.predict(line, cost_ratio=ratio)
    # The hinge learns from the rows on the wrong side, and at 100 to 1 hardly one is expected.
    if model.surrogate == "logistic" or 0.1 <= ratio <= 10:
        assert line[flags.argmax(), 0] == pytest.approx((1 - np.log(ratio)) / 3, rel=0.2, abs=0.1)
    np.testing.assert_array_equal(flags, model.predict(line, (ratio - 1) / (ratio + 1)))
    np.testing.assert_array_equal(flags, model.predict_proba(line)[:, 1] > 1 / (1 + ratio))


@pytest.mark.parametrize("calibration", [True, False])
def test_decisions_nest_from_none_to_all(calibration):
    model = InfiniteCostClassifier(surrogate="hinge", calibration=calibration, regularization=1e-5)
    flags = model.fit(X[:60], Y[:60]).predict(3 * X_NEW[:500], np.linspace(-1, 1, 201))
    assert (flags[:, 1:] >= flags[:, :-1]).all()
    assert flags[:, -1].all()
    assert not flags[:, 0].any()


def test_each_row_may_have_its_own_cost_ratio(model):
    ratios = np.geomspace(0.01, 100, 40)
    shared = model.predict(X_NEW[:40], cost_ratio=ratios)
    by_row = model.predict(X_NEW[:40], cost_ratio=ratios[:, None])
    np.testing.assert_array_equal(by_row[:, 0], np.diag(shared))


def test_scores_match_scikit_learn(model):
    fitted = model._model
    scores = Totals.of(fitted, Rows(X_NEW, 2.0 * Y_NEW - 1, np.ones(5000))).scores(fitted.task)
    chance, flags = model.predict_proba(X_NEW)[:, 1], model.predict(X_NEW, 0.9)
    assert scores["log_loss"] == pytest.approx(log_loss(Y_NEW, chance))
    assert scores["brier"] == pytest.approx(brier_score_loss(Y_NEW, chance))
    assert scores["sensitivity"][-1] == pytest.approx(recall_score(Y_NEW, flags))
    assert scores["specificity"][-1] == pytest.approx(recall_score(~Y_NEW, ~flags))
    cost = 0.95 * np.mean(Y_NEW & ~flags) + 0.05 * np.mean(~Y_NEW & flags)
    assert scores["loss_by_level"][-1] == pytest.approx(cost)


@pytest.mark.parametrize("labels", [("no", "yes"), (2, 10), (-0.5, 1.5), (False, True)])
@pytest.mark.parametrize("dtype", [None, "category"])
def test_any_two_labels(labels, dtype):
    y = pd.Series(np.array(labels)[Y[:200].astype(int)], dtype=dtype)
    model = InfiniteCostClassifier(**CHEAP).fit(X[:200], y)
    assert model.classes_.tolist() == list(labels)
    assert model.predict([[-3, 0], [3, 0]]).tolist() == list(labels)


def test_the_positive_class_is_the_one_that_a_miss_misses(tmp_path):
    y = np.where(Y, "fraud", "ok")
    InfiniteCostClassifier(positive_class="fraud", **CHEAP).fit(X, y).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.predict([[0, 0]], cost_ratio=[1, 100]).tolist() == [["ok", "fraud"]]
    assert model.classes_.tolist() == ["fraud", "ok"]
    assert model.predict_proba([[0, 0]])[0, 0] == pytest.approx(expit(-1), abs=0.04)


def test_labels_are_recognised_however_a_file_spells_them(model):
    task = model._model.task
    assert task.read(pa.chunked_array([["True", " false"], ["1"]]), "y").tolist() == [1, -1, 1]
    with pytest.raises(ValueError, match="holds 'maybe', but the two classes are"):
        task.read(pa.chunked_array([["true", "maybe"]]), "y")


def test_rows_without_a_label_are_dropped():
    y = pd.Series(np.where(Y[:100], "b", "a")).mask(np.arange(100) < 7)
    with pytest.warns(UserWarning, match="7 rows have no target"):
        assert InfiniteCostClassifier(**CHEAP).fit(X[:100], y).summary_["rows"] == 93


def test_a_single_positive_row_still_fits():
    model = InfiniteCostClassifier(n_jobs=1).fit(X[:60], np.arange(60) == 0)
    assert 0.001 < model.predict_proba(X_NEW)[:, 1].mean() < 0.1


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (["a"] * 6, {}, r"one class only \(a\)"),
        (np.arange(6) / 4, {}, "6 continuous values"),
        (list("ababab"), {"positive_class": "c"}, "positive_class='c' is not one of: a, b"),
    ],
)
def test_unusable_targets_are_named(y, settings, message):
    with pytest.raises(ValueError, match=message):
        InfiniteCostClassifier(**CHEAP, **settings).fit(X[:6], y)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"levels": 0, "cost_ratio": 1}, "not both"),
        ({"cost_ratio": -2}, "0 or more, not -2"),
        ({"cost_ratio": np.nan}, "0 or more, not nan"),
        ({"levels": 5}, "from -1 to 1"),
    ],
)
def test_unusable_costs_are_named(model, question, message):
    with pytest.raises(ValueError, match=message):
        model.predict(X[:3], **question)
