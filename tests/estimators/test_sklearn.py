"""scikit-learn's contract."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

from itl_dist import InfiniteQuantileRegressor
from itl_dist.estimators import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "it asks for seven equal digits, but features are float32 and the solver stops at a "
        "tolerance; test_whole_weights_equal_repeated_rows checks the same in float64"
    )
}


def cheap(kind):
    kernel = "laplace+linear" if kind.task_type.supervised else "gaussian"
    return kind(kernel=kernel, n_centers=32, n_anchors=9, validation_fraction=0)


@parametrize_with_checks(
    [cheap(kind) for kind in ESTIMATORS.values()],
    expected_failed_checks=lambda _: EXCEPTIONS,
)
def test_estimator_checks(estimator, check):
    check(estimator)


# A default fit tunes itself, so all checks take about 30 s a supervised family. The families share
# their handling of inputs: quantiles and level sets take every check, and the rest these.
CORE_CHECKS = {"check_fit2d_1sample", "check_fit_idempotent", "check_classifiers_one_label"}


def default_checks():
    for name, kind in ESTIMATORS.items():
        for estimator, check in estimator_checks_generator(kind()):
            title = check.func.__name__
            wanted = name in ("quantile", "level-set") or title in CORE_CHECKS
            if wanted and title not in EXCEPTIONS:
                yield pytest.param(estimator, check, id=f"{name}-{title}")


@pytest.mark.parametrize(("estimator", "check"), list(default_checks()))
def test_estimator_checks_on_the_default_settings(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ESTIMATORS.values())
def test_whole_weights_equal_repeated_rows(kind):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(20, 2)), rng.integers(0, 4, 20)
    model = cheap(kind).set_params(basis="exact", bandwidth=1.0, tol=0)
    y = X[:, 0] > 0 if is_classifier(model) else X[:, 0] + rng.normal(size=20)
    if not kind.task_type.supervised:
        model.set_params(smoothing=0.05, regularization=0.01)
    expected = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).predict_raw(X)
    np.testing.assert_allclose(model.fit(X, y, weight).predict_raw(X), expected, atol=1e-4)


def test_a_grid_search_over_a_pipeline_finds_the_sensible_penalty():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    y = np.sin(2 * X.a) + rng.normal(0, 0.1, 300)
    pipeline = make_pipeline(StandardScaler(), cheap(InfiniteQuantileRegressor))
    grid = {"infinitequantileregressor__regularization": np.array([100, 1e-4])}
    scoring = make_scorer(mean_pinball_loss, greater_is_better=False)
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, scoring=scoring, cv=2)
    best = search.fit(X, y).best_estimator_
    assert best[-1].regularization == 1e-4
    assert best.score(X, y) > 0.8
    assert best.predict(X, levels=[0.1, 0.9]).shape == (300, 2)
