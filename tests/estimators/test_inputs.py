"""The containers, column types and oddities that X and y may come in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from itl_dist import InfiniteQuantileRegressor, ItlError, ItlWarning, load

pytestmark = pytest.mark.filterwarnings("ignore:level .* too few")

LEVELS = [0.1, 0.5, 0.9]


def estimator(**settings):
    cheap = {"kernel": "partition+laplace+linear", "n_trees": 20, "n_centers": 32}
    return InfiniteQuantileRegressor(**cheap | {"validation_fraction": 0} | settings)


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(0), 600
    X = pd.DataFrame(
        {
            "price": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "count": rng.integers(0, 5, rows),
            "store": rng.choice(np.array(["A", "B", None]), rows),
            "open": rng.random(rows) < 0.5,
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 2000, rows), "h"),
        }
    )
    y = 3 * X.price.isna() + X["count"] + 2 * (X.store == "A") + 2 * X.open
    y += 2 * (X.time.dt.hour >= 12) + rng.normal(0, 0.1, rows)
    X.loc[:2, "time"] = pd.NaT
    return X, y


@pytest.fixture(scope="module")
def model(data):
    return estimator().fit(*data)


@pytest.mark.parametrize("column", ["price", "count", "store", "open", "time"])
def test_every_kind_of_column_is_learned_from(data, model, column):
    X, y = data
    shuffled = X.assign(**{column: np.roll(X[column], 1)})
    assert model.score(X, y) > 0.95 > 0.9 > model.score(shuffled, y)


def with_views(X):
    table = pa.table(X)
    return table.set_column(2, "store", table["store"].cast(pa.string_view()))


CONTAINERS = {
    "polars": (pl.from_pandas, pl.Series),
    "arrow": (pa.table, pa.array),
    "arrow-views": (with_views, lambda y: pa.chunked_array([y[:7], y[7:]])),
    "record-batch": (pa.RecordBatch.from_pandas, list),
    "nullable": (lambda X: X.convert_dtypes(), lambda y: y.astype("Float64")),
    "arrow-backed": (lambda X: X.convert_dtypes(dtype_backend="pyarrow"), np.asarray),
    "categorical": (lambda X: X.astype({"store": pd.CategoricalDtype(["C", "B", "A"])}), tuple),
    "polars-categorical": (lambda X: pl.from_pandas(X).cast({"store": pl.Categorical}), pl.Series),
    "reindexed": (lambda X: X.set_axis(X.index[::-1]), lambda y: y.rename("price")),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_container_changes_nothing(data, model, name):
    (X, y), (frame, column) = data, CONTAINERS[name]
    expected = model.predict(X, LEVELS)
    assert_array_equal(model.predict(frame(X), LEVELS), expected)
    assert_array_equal(estimator().fit(frame(X), column(y)).predict(X, LEVELS), expected)


def test_arrays_of_any_layout_give_the_same_answers(data):
    X, y = data[0][["price", "count"]].to_numpy(np.float32), data[1]
    model = estimator().fit(X, y)
    frozen = X.astype(np.float64)
    frozen.flags.writeable = False
    masked = np.ma.array(np.nan_to_num(X, nan=7), mask=np.isnan(X))
    swapped = X.astype(">f8")
    for same in (np.asfortranarray(X), X.tolist(), X.astype(object), frozen, masked, swapped):
        assert_array_equal(model.predict(same), model.predict(X))
        assert_array_equal(estimator().fit(same, y).predict(X), model.predict(X))


def test_columns_are_matched_by_name(data, model):
    X = data[0]
    assert_array_equal(model.predict(X[X.columns[::-1]].assign(extra=1)), model.predict(X))
    with pytest.raises(ItlError, match="no column 'store'"):
        model.predict(X.drop(columns="store"))
    with pytest.raises(ItlError, match="'open' is repeated"):
        model.predict(X[[*X, "open"]])


def test_a_new_category_is_read_as_missing_or_refused(data, model):
    X = data[0][:4]
    with pytest.warns(ItlWarning, match="'store'.*'C'.*4 rows") as notices:
        answers = model.predict(X.assign(store="C"), LEVELS)
    assert notices[0].filename == __file__
    assert_array_equal(answers, model.predict(X.assign(store=None), LEVELS))
    assert (np.diff(answers) >= 0).all()
    with pytest.raises(ItlError, match=r"'store'.*'C'"):
        clone(model).set_params(unseen="error").fit(*data).predict(X.assign(store="C"))


def test_rows_with_no_target_are_dropped_and_counted(data):
    X, y = data
    with pytest.warns(ItlWarning, match="10 rows have no target"):
        summary = estimator().fit(X, y.mask(y.index < 10)).summary_
    assert (summary["rows"], summary["dropped_rows"]) == (590, 10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X[[]], y), "no input column"),
        (lambda X, y: (X, y[:5]), "600 rows, but the target has 5"),
        (lambda X, y: (X, y * np.nan), "has a target"),
        (lambda X, y: (X, y * np.inf), "infinite"),
        (lambda X, y: (X, X.store), "must hold numbers"),
        (lambda X, y: (X, y, -y), "negative"),
        (lambda X, y: (X, y, 0 * y), "zero"),
        (lambda X, y: (X.assign(price=np.inf), y), "'price' holds an infinite"),
        (lambda X, y: (X.assign(price=[1, "a"] * 300), y), "'price' must hold values of one type"),
        (lambda X, y: (X.assign(price=[[1]] * 600), y), "'price' has the type"),
        (lambda X, y: (pl.from_pandas(X).lazy(), y), "collect"),
    ],
)
def test_unusable_data_gets_one_line(data, change, message):
    with pytest.raises(ItlError, match=message) as caught:
        estimator().fit(*change(*data))
    assert "\n" not in str(caught.value)


_X = np.random.default_rng(0).normal(size=(40, 2))
_Y = _X[:, 0] + 0.1 * _X[:, 1]
ODD = {
    "one row": (_X[:1], _Y[:1]),
    "two rows": (_X[:2], _Y[:2]),
    "ten rows": (_X[:10], _Y[:10]),
    "constant target": (_X, np.full(40, -3.5)),
    "constant columns": (np.ones((40, 2)), _Y),
    "missing columns": (np.full((40, 2), np.nan), _Y),
    "one missing column": (_X * [1, np.nan], _Y),
    "missing categories": (pd.DataFrame({"a": _X[:, 0], "b": pd.array([None] * 40, "str")}), _Y),
    "missing times": (pd.DataFrame({"a": _X[:, 0], "b": pd.NaT}), _Y),
    "huge columns": (_X * 1e300, _Y),
    "tiny columns": (_X * 1e-300, _Y),
    "huge target": (_X, _Y * 1e200),
    "tiny target": (_X, _Y * 1e-200),
    "one huge value": (np.r_[_X[1:], [[1e300, 0]]], np.r_[_Y[1:], 1e15]),
    "large offsets": (_X + 1e12, _Y + 1e12),
    "more columns than rows": (np.tile(_X[:12], 15), _Y[:12]),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("name", ODD)
def test_odd_data_gets_a_sensible_model(name, tuned):
    X, y = ODD[name]
    model = InfiniteQuantileRegressor(validation_fraction=0.5) if tuned else estimator()
    answers = model.fit(X, y).predict(X, LEVELS)
    assert np.isfinite(answers).all()
    assert (np.diff(answers) >= 0).all()
    if np.ptp(y) == 0:
        assert_allclose(answers, y[0])
    # No worse than the best constant, to within what the smoothing costs.
    assert np.abs(answers[:, 1] - y).mean() <= 1.3 * np.abs(np.median(y) - y).mean()


def test_labelled_methods_take_the_spellings_that_predict_takes(frame):
    X, y = frame[["x", "shop"]], frame["y"]
    respelled = X.rename(columns={"x": " X", "shop": "SHOP"})[["SHOP", " X"]]
    one, other = (estimator(kernel="linear").fit(X, y) for _ in range(2))
    assert one.column_importance(respelled, y).equals(one.column_importance(X, y))
    assert_array_equal(one.calibrate(respelled, y).predict(X), other.calibrate(X, y).predict(X))


def test_save_stores_the_settings_of_the_fit_and_those_that_act_on_predict(frame, tmp_path):
    model = estimator(kernel="linear").fit(frame[["x", "shop"]], frame["y"])
    expected = model.get_params() | {"unseen": "error", "n_jobs": 1}
    model.set_params(kernel="laplace", huber=True, time_column="x", unseen="error", n_jobs=1)
    model.save(tmp_path / "model.zarr")
    loaded = load(tmp_path / "model.zarr")
    assert loaded.get_params() == expected
    for either in (model, loaded):
        with pytest.raises(ItlError, match="never saw"):
            either.predict(frame.assign(shop="new"))
