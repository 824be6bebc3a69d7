"""What every task family must pass on every basis."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

from itl_dist import ItlWarning, load
from itl_dist.data.rows import Roles, Rows
from itl_dist.estimators import ESTIMATORS
from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.executors.blocks import Block, row_matrix
from itl_dist.executors.threads import LocalBlocks
from itl_dist.model.tasks import TASKS
from itl_dist.training.solver import lbfgs
from itl_dist.training.solver.problem import Objective
from itl_dist.training.tuning.trials import build_problem

pytestmark = pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")

DECAYING = {
    "exact": {"kernel": "gaussian", "basis": "exact"},
    "nystrom": {"kernel": "matern", "n_centers": 20},
}
BASES = DECAYING | {
    "fourier": {"kernel": "laplace", "basis": "fourier", "n_centers": 20},
    "linear": {"kernel": "linear"},
    "partition": {"kernel": "partition", "n_trees": 5, "n_leaves": 6},
    "sum": {"kernel": "laplace+partition+spread+category+linear", "n_trees": 3, "n_centers": 12},
}
OTHER_LOSSES = [("quantile", {"huber": True}), ("cost", {"surrogate": "hinge"})]
CASES = {
    f"{task}-{basis}": (task, BASES[basis])
    for task, kind in TASKS.items()
    if kind.trainer == "sampled"
    for basis in (BASES if kind.supervised else DECAYING)
} | {f"{task}-{'-'.join(it)}": (task, BASES["sum"] | it) for task, it in OTHER_LOSSES}


@dataclass
class Case:
    estimator: InfiniteEstimator
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray

    @property
    def model(self):
        return self.estimator._model.kernel

    @property
    def rows(self):
        table = pa.table(self.X.assign(y=self.y, weight=self.weight))
        roles = Roles(tuple(self.X), "y" if self.model.task.supervised else None, "weight")
        return Rows.of(table, roles, self.estimator._model.encoder, self.model.task)

    def problem(self, dtype, cuts=()):
        """The model's problem in this precision, in blocks that are cut at these rows."""
        basis, coefficients = replace(self.model.basis, dtype=dtype), self.model.coefficients
        model = replace(self.model, basis=basis, coefficients=coefficients.astype(dtype))
        parts = np.split(row_matrix(self.rows, model.task), cuts)
        return build_problem(
            model, self.rows, LocalBlocks([Block.build(it, basis) for it in parts])
        )

    def objective(self, problem):
        """The objective, and a point near the fit, but not so near that the gradient vanishes."""
        point, penalty = problem.point_of(problem.model), self.model.penalty
        objective = Objective(problem, penalty, problem.curvature(point, penalty), True)
        x = objective.pack(point)
        return objective, x + np.random.default_rng(0).normal(0, 0.02, len(x))

    def answers(self, estimator):
        levels = self.model.task.score_levels
        return estimator.predict(self.X, levels), estimator.predict_raw(self.X, levels)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    task, settings = CASES[request.param]
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.normal(size=90), "b": rng.random(90), "c": list("pqr") * 30})
    y = np.sin(2 * X.a) + (X.c == "p") + X.b * rng.normal(size=90)
    X.loc[::9, "b"] = np.nan
    X["many"] = [f"shop {k % 40}" for k in range(90)]
    estimator = ESTIMATORS[task](validation_fraction=0, max_iter=4, n_anchors=9, **settings)
    if estimator.task_type().crossing_loss is not None:
        estimator.set_params(crossing_penalty=0.5)
    y, weight = (y > 0.3 if is_classifier(estimator) else y).to_numpy(), rng.uniform(0.5, 2, 90)
    with warnings.catch_warnings(action="ignore", category=ItlWarning):
        return Case(estimator.fit(X, y, weight), X, y, weight)


def test_every_family_has_an_estimator():
    assert {name: it.task_type for name, it in ESTIMATORS.items()} == TASKS


def test_the_gradient_matches_finite_differences(case):
    objective, x = case.objective(case.problem("float64"))
    gradient, rng = objective(x)[1], np.random.default_rng(0)
    bias_only = np.arange(len(x)) >= len(x) - len(case.model.bias)
    for direction in (gradient, *rng.normal(size=(2, len(x))), rng.normal(size=len(x)) * bias_only):
        step = 1e-6 * direction / np.linalg.norm(direction)
        change = (objective(x + step)[0] - objective(x - step)[0]) / 2
        assert change == pytest.approx(gradient @ step, rel=1e-4, abs=1e-11)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-10)])
def test_the_pass_matches_dense_matrices(case, dtype, tolerance):
    problem, rng = case.problem(dtype), np.random.default_rng(0)
    model, psi, bias = problem.model, *problem.level_features
    W = model.coefficients + rng.normal(0, 0.05, model.coefficients.shape).astype(dtype)
    query = problem.query(W, bias @ model.bias, model.penalty, True)
    found = problem.blocks.reduce(query)

    features = model.basis.features(case.rows.X)
    sparse = np.eye(len(W) - features.dense.shape[1])[features.leaves.T + features.offsets]
    phi, psi = np.hstack([sparse.sum(axis=1), features.dense]), psi[: len(query.anchors)]
    (level, mass, b), terms = query.anchors.T, len(query.losses)
    y, width = (it[:, None] for it in model.task.encode(case.rows.y))
    parts = zip(query.losses, np.hsplit(phi @ W @ psi.T + b, terms), strict=True)
    each = [np.vectorize(f)(h, y, width, level[: h.shape[1]], query.smoothing) for f, h in parts]
    values, gradients = np.concatenate(each, axis=2) * case.weight[:, None] * mass
    assert found.weight == pytest.approx(case.weight.sum())
    assert found.loss == pytest.approx(values.sum(), rel=tolerance)
    for fused, dense in (
        (found.gradient, phi.T @ gradients @ psi),
        (found.bias_gradient, gradients.sum(0)),
    ):
        assert_allclose(fused, dense, atol=tolerance * np.abs(dense).max())


def test_chunking_does_not_change_the_objective(case):
    whole, x = case.objective(case.problem("float64"))
    cut, _ = case.objective(case.problem("float64", cuts=[0, 1, 1, 70]))
    assert cut(x)[0] == pytest.approx(whole(x)[0], rel=1e-12)
    assert_allclose(cut(x)[1], whole(x)[1], atol=1e-9)


def test_an_evaluation_is_one_pass(case):
    problem, passes = case.problem("float64"), []

    class Counted:
        def reduce(self, query):
            passes.append(query)
            return problem.blocks.reduce(query)

    objective, x = case.objective(replace(problem, blocks=Counted()))
    *_, last = lbfgs.iterate(objective, lbfgs.State.at(objective, x, 0.1), 0, 3)
    assert len(passes) == last.evaluations > 3
    assert last.values[-1] < last.values[0]


def test_dask_gives_the_model_that_threads_do(case, client):
    again = clone(case.estimator).fit(case.X, case.y, case.weight, client=client)
    assert_array_equal(again._model.kernel.coefficients, case.model.coefficients)
    assert_array_equal(again._model.kernel.bias, case.model.bias)


def test_a_stored_model_gives_the_same_answers(case, tmp_path):
    case.estimator.save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr")
    assert type(loaded) is type(case.estimator)
    assert loaded.get_params() == case.estimator.get_params()
    for found, expected in zip(case.answers(loaded), case.answers(case.estimator), strict=True):
        assert_array_equal(found, expected)


def test_an_answer_depends_on_its_own_row_and_level_only(case):
    levels, predict = case.model.task.score_levels, case.estimator.predict
    answers = predict(case.X, levels)
    assert_array_equal(predict(case.X[40:41], levels[1]), answers[40:41, 1])
    assert_array_equal(predict(case.X, np.tile(levels[::-1], (90, 1))), answers[:, ::-1])
    assert predict(case.X[:0], levels).shape == (0, len(levels))


def test_the_derivative_in_the_level_matches_finite_differences(case):
    level, X = case.model.task.score_levels[[2]], case.rows.X
    change = case.model.raw(X, level + 1e-5) - case.model.raw(X, level - 1e-5)
    assert_allclose(case.model.raw(X, level, slope=True), change / 2e-5, rtol=1e-3, atol=1e-4)
