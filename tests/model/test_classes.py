"""More than two classes: probabilities, costs and sets, against the truth and scikit-learn."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from itl_dist import InfiniteCostClassifier, ItlError, load
from itl_dist._util.progress import Monitor
from itl_dist.data.sources.memory import TableSource
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.score import evaluate
from tests.fixtures.forms import CLASSES, classes

pytestmark = pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")

LINEAR = {"kernel": "linear", "regularization": 1e-3}


@pytest.fixture(scope="module")
def model():
    return InfiniteCostClassifier(effort="fast", n_jobs=1).fit(*classes(4000)[:2])


def test_the_softmax_is_solved_as_scikit_learn_solves_it():
    X, y, _ = classes(400)
    X = X[["x", "z"]].to_numpy()
    settings = {"basis": "exact", "metric": "raw", "validation_fraction": 0, "tol": 1e-12}
    ours = InfiniteCostClassifier(kernel="linear", regularization=0.01, **settings).fit(X, y)
    # The linear kernel is x · x' / 2.
    peer = LogisticRegression(C=1 / (2 * 0.01 * len(X)), tol=1e-10).fit(X, y)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=2e-4)


def test_probabilities_are_near_the_true_ones(model):
    X, _, truth = classes(3000, 1)
    found = model.predict_proba(X)
    assert model.classes_.tolist() == CLASSES.tolist()
    assert_allclose(found.sum(axis=1), 1)
    assert (truth * np.log(truth / found)).sum(axis=1).mean() < 0.03
    assert_array_equal(model.predict(X), CLASSES[found.argmax(axis=1)])
    assert_allclose(np.exp(model.decision_function(X)), found)


def test_answers_under_a_cost_matrix_cost_about_the_least_possible(model):
    X, _, truth = classes(3000, 1)
    costs = 1 - np.eye(4)
    costs[1] *= 20  # Missing a cat is dear.

    def cost(labels):
        return (truth @ costs)[np.arange(len(X)), np.searchsorted(CLASSES, labels)].mean()

    least = (truth @ costs).min(axis=1).mean()
    assert cost(model.predict(X, cost_matrix=costs)) < 1.06 * least < 0.7 * cost(model.predict(X))


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_sets_cover_within_their_sampling_error(model, coverage):
    X, y, _ = classes(20_000, 2)
    covered = model.predict_set(X, coverage)[y[:, None] == CLASSES].mean()
    assert abs(covered - coverage) < 3 * (coverage * (1 - coverage) / 2400) ** 0.5


def test_two_classes_have_sets_and_cost_matrices_that_agree_with_their_ratios():
    X, y, _ = classes(3000)
    binary = InfiniteCostClassifier(positive_class=False, **LINEAR).fit(X, y == "cat")
    X, y, _ = classes(5000, 1)
    assert_array_equal(
        binary.predict(X, cost_matrix=[[0, 4], [1, 0]]), binary.predict(X, cost_ratio=4)
    )
    covered = binary.predict_set(X, 0.95)[np.arange(len(X)), (y == "cat") * 1].mean()
    assert abs(covered - 0.95) < 0.03


def test_the_forest_joins_where_it_pays_and_changes_no_bit_with_the_workers(client, tmp_path):
    rng = np.random.default_rng(0)
    centers, labels = rng.normal(size=(150, 6)), rng.integers(12, size=150)
    which = rng.integers(150, size=1800)
    X, y = centers[which] + 0.15 * rng.normal(size=(1800, 6)), labels[which]
    model = InfiniteCostClassifier(effort="fast", n_jobs=1).fit(X[:1200], y[:1200])
    assert model.summary_["rounds"][-1].items() >= {"adds": "forest", "kept": True}.items()
    assert model.score(X[1200:], y[1200:]) > 0.98
    InfiniteCostClassifier(effort="fast").fit(X[:1200], y[:1200], client=client).save(
        tmp_path / "m"
    )
    assert_array_equal(load(tmp_path / "m").predict_proba(X), model.predict_proba(X))


def test_classes_with_a_handful_of_rows_or_outside_the_sample_are_learned(monkeypatch):
    X, y, _ = classes(1500)
    X.loc[:3, "z"], y = 3.0, np.where(X.index < 4, "few", np.where(X.index == 9, "one", y))
    model = InfiniteCostClassifier(effort="fast").fit(X, y)
    assert model.predict_proba(X[:4])[:, model.classes_ == "few"].mean() > 0.3
    monkeypatch.setattr("itl_dist.training.sampling.survey.SAMPLE_ROWS", 60)
    assert InfiniteCostClassifier(**LINEAR).fit(X, y).classes_.tolist() == sorted({*y})


def test_fresh_rows_move_the_probabilities_of_each_group(model, tmp_path):
    model.save(tmp_path / "m")
    X, y, _ = classes(6000, 3)
    y = np.where((X["shop"] == "south") & (X.index % 3 == 0), "cat", y)
    found = load(tmp_path / "m").calibrate(X, y, by="shop").predict_proba(X)[:, 1]
    totals = pd.DataFrame({"found": found, "true": y == "cat"}).groupby(X["shop"]).mean()
    assert_allclose(totals["found"], totals["true"], atol=0.02)


def test_scores_by_class_count_a_new_class_as_a_miss(model):
    X, y, _ = classes(1000, 4)
    y = np.where(X.index < 50, "new", y)
    source = TableSource(pa.table(X.assign(target=y)))
    scores, right = (
        evaluate(model._stored(), source, ThreadExecutor(1), Monitor()),
        model.predict(X) == y,
    )
    assert (scores["accuracy"], scores["new_class_share"]) == pytest.approx((right.mean(), 0.05))
    assert_allclose(scores["by_class"]["recall"], [right[y == it].mean() for it in CLASSES])


def test_explanations_add_up_to_the_probability_of_the_answer_or_of_a_named_class(model):
    X = classes(12, 5)[0]
    found = model.predict_proba(X)
    assert_allclose(model.explain(X).sum(axis=1), found.max(axis=1))
    assert_allclose(model.explain(X, "probability_dog").sum(axis=1), found[:, 2])
    assert "probability_é" in model.rate_table(X)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda m, X: m.predict(X, cost_matrix=np.eye(3)), r"shape \(3, 3\), but the model has 4"),
        (lambda m, X: m.predict(X, cost_matrix=[[0, 1], [1]]), "square table of numbers"),
        (lambda m, X: m.predict(X, cost_matrix=np.full((4, 4), np.nan)), "missing or infinite"),
        (lambda m, X: m.predict(X, cost_ratio=5), "costs as a matrix"),
        (lambda m, X: m.predict_set(X, 90), "coverage must be strictly between"),
        (lambda m, X: m.explain(X, "probability_cow"), "none of this model's"),
    ],
)
def test_a_bad_question_is_told_why(model, ask, words):
    with pytest.raises(ItlError, match=words):
        ask(model, classes(3)[0])


@pytest.mark.parametrize(
    ("y", "settings", "words"),
    [
        (np.arange(100_000), {}, "100,000 classes, and the limit is 500"),
        (np.tile(["y", "Y", "n"], 9), {}, "both 'Y' and 'y': spell it one way"),
        (np.tile(["cat", "Cat", "dog", "eel"], 9), {}, "both 'Cat' and 'cat'"),
        (np.tile(["a", "a ", "b", "c"], 9), {}, "both 'a' and 'a '"),
        (np.tile(["yes", "no", ""], 9), {}, "holds the blank ''"),
        (np.arange(30) % 3, {"positive_class": 1}, "positive_class is for two classes"),
        (np.arange(30) % 3, {"monotonic_cst": [1]}, "monotonic_cst is for two classes"),
        (np.arange(30) % 3, {"anchors": "sobol"}, "anchors cannot be set"),
    ],
)
def test_a_bad_fit_is_told_why(y, settings, words):
    with pytest.raises(ItlError, match=words):
        InfiniteCostClassifier(**settings).fit(np.arange(len(y))[:, None] % 7, y)
