"""Tree ensembles for quantiles, set up and repaired as a careful user would."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.suite import LEVELS, Split, crossing_share, pinball

Predictor = Callable[[pd.DataFrame], np.ndarray]
LARGE = 200_000
PATIENCE = 30


@dataclass(frozen=True)
class Outcome:
    """Test quantiles of one method, and what they cost."""

    quantiles: np.ndarray
    fit_seconds: float
    fit_core_seconds: float
    predict_seconds: float
    crossing_share: float


def typed(data: Split) -> Split:
    """Give text a category type, and expand timestamps to hour, weekday and elapsed days."""
    frame = pd.concat([data.X_train, data.X_test], ignore_index=True)
    for name in list(frame):
        if pd.api.types.is_datetime64_any_dtype(frame[name]):
            moment = frame.pop(name)
            frame[f"{name}_hour"] = moment.dt.hour + moment.dt.minute / 60
            frame[f"{name}_weekday"] = moment.dt.weekday
            frame[f"{name}_days"] = (moment - moment.min()) / pd.Timedelta(days=1)
        elif not pd.api.types.is_numeric_dtype(frame[name]):
            frame[name] = frame[name].astype("category")
    rows = len(data.X_train)
    return Split(frame[:rows], data.y_train, frame[rows:], data.y_test)


def validation_split(data: Split) -> Split:
    """Set the first tenth of the training rows aside, 50,000 at most."""
    held = min(len(data.X_train) // 10, 50_000)
    return Split(data.X_train[held:], data.y_train[held:], data.X_train[:held], data.y_train[:held])


def boosting_schedule(rows: int) -> tuple[float, int, int]:
    """Learning rate, leaves and most rounds for a training set of this size."""
    return (0.1, 127, 300) if rows > LARGE else (0.05, 63, 2000)


def lightgbm(data: Split, threads: int) -> Predictor:
    """One LightGBM model a level."""
    import lightgbm as lgb

    rate, leaves, rounds = boosting_schedule(len(data.X_train))
    train = lgb.Dataset(data.X_train, data.y_train)
    valid = train.create_valid(data.X_test, data.y_test)
    common = {"learning_rate": rate, "num_leaves": leaves, "num_threads": threads, "verbose": -1}
    models = [
        lgb.train(
            {"objective": "quantile", "alpha": level, **common},
            train,
            rounds,
            valid_sets=[valid],
            callbacks=[lgb.early_stopping(PATIENCE, verbose=False)],
        )
        for level in LEVELS
    ]
    return lambda X: np.column_stack([model.predict(X, num_threads=threads) for model in models])


def xgboost(data: Split, threads: int) -> Predictor:
    """One loss-guided XGBoost model a level."""
    import xgboost as xgb

    rate, leaves, rounds = boosting_schedule(len(data.X_train))
    models = [
        xgb.XGBRegressor(
            objective="reg:quantileerror",
            quantile_alpha=level,
            learning_rate=rate,
            n_estimators=rounds,
            max_leaves=leaves,
            max_depth=0,
            grow_policy="lossguide",
            enable_categorical=True,
            early_stopping_rounds=PATIENCE,
            n_jobs=threads,
        ).fit(data.X_train, data.y_train, eval_set=[(data.X_test, data.y_test)], verbose=False)
        for level in LEVELS
    ]
    return lambda X: np.column_stack([model.predict(X) for model in models])


def catboost(data: Split, threads: int) -> Predictor:
    """One CatBoost MultiQuantile model."""
    from catboost import CatBoostRegressor

    categories = list(data.X_train.select_dtypes("category"))
    large = len(data.X_train) > LARGE
    model = CatBoostRegressor(
        loss_function="MultiQuantile:alpha=" + ",".join(map(str, LEVELS)),
        learning_rate=0.1,
        depth=8 if large else 6,
        iterations=300 if large else 2000,
        early_stopping_rounds=PATIENCE,
        cat_features=categories,
        thread_count=threads,
        allow_writing_files=False,
        verbose=False,
    )
    valid = (_coded(data.X_test), data.y_test)
    model.fit(_coded(data.X_train), data.y_train, eval_set=valid)
    return lambda X: model.predict(_coded(X))


def forest(data: Split, threads: int) -> Predictor:
    """A quantile regression forest, with leaves of 5 or 30 rows by validation."""
    from quantile_forest import RandomForestQuantileRegressor

    fill = _coded(data.X_train).median()

    def grow(leaf_rows: int) -> Predictor:
        model = RandomForestQuantileRegressor(
            100,
            max_features=0.5,
            min_samples_leaf=leaf_rows,
            max_samples_leaf=None,
            n_jobs=threads,
            random_state=0,
        ).fit(_coded(data.X_train).fillna(fill), data.y_train)
        return lambda X: model.predict(_coded(X).fillna(fill), quantiles=list(LEVELS))

    return min(map(grow, (5, 30)), key=lambda predict: pinball(data.y_test, predict(data.X_test)))


PEERS = {"lightgbm": lightgbm, "xgboost": xgboost, "catboost": catboost, "forest": forest}


def run(name: str, data: Split, threads: int) -> Outcome:
    """Fit a peer, sort its rows, and widen them by the factor that validates best."""
    data = typed(data)
    held = validation_split(data)
    start, used = time.perf_counter(), time.process_time()
    predict = PEERS[name](held, threads)
    fitted, used = time.perf_counter(), time.process_time() - used
    raw = predict(data.X_test)
    scored = time.perf_counter()
    valid = predict(held.X_test)
    factor = min(np.arange(0.8, 3.01, 0.05), key=lambda f: pinball(held.y_test, _widen(valid, f)))
    return Outcome(_widen(raw, factor), fitted - start, used, scored - fitted, crossing_share(raw))


def _widen(quantiles: np.ndarray, factor: float) -> np.ndarray:
    ordered = np.sort(quantiles, axis=1)
    median = ordered[:, [len(LEVELS) // 2]]
    return np.asarray(median + factor * (ordered - median))


def _coded(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{c: frame[c].cat.codes for c in frame.select_dtypes("category")})
