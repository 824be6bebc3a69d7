"""Keep small models of this release, with their answers, for every later release to reproduce.

Run once for each release, and commit the archive: python -m tests.released.freeze
"""

import json
import shutil
import sys
import tempfile
import warnings
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd

import itl_dist
from itl_dist.storage.registry.layout import Version
from itl_dist.storage.registry.versions import Registry
from tests.fixtures.series import SHOPS, cut, shops

HERE = Path(__file__).parent
SMALL = {"n_trees": 2, "n_leaves": 6, "n_centers": 8, "n_anchors": 8, "max_iter": 30}
SHARES = [0.02, 0.3, 0.5, 0.9]


def simulate(rows, seed):
    """Every kind of column and of target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "x": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "shop": rng.choice(["north", "süd", "01", None], rows),
            "open": rng.random(rows) < 0.5,
            "when": pd.to_datetime(rng.integers(1.6e9, 1.7e9, rows), unit="s", utc=True),
        }
    )
    X["when"] = X["when"].dt.tz_convert("Europe/Paris")
    X["years"], X["till"] = rng.uniform(0.1, 1, rows), rng.integers(40, size=rows)
    y = X["x"].fillna(1) + X["open"] + (X["shop"] == "north") + rng.normal(0, 0.5, rows)
    return X, y.to_numpy(float)


def fitted():
    """Names, estimators and levels that between them hold every record of a model."""
    X, y = simulate(600, 0)
    Quantile = itl_dist.InfiniteQuantileRegressor
    amounts = np.where(y > 0, np.exp(y), 0)
    quantile = Quantile(kernel="partition+laplace+linear", bounds=(0, None), **SMALL)
    yield "quantile", quantile.fit(X, amounts), SHARES
    fresh = Quantile(kernel="gaussian", basis="fourier", **SMALL).fit(X, y)
    yield "conformal", fresh.calibrate(*simulate(100, 1)), SHARES
    moved = Quantile(kernel="linear", **SMALL).fit(X, y)
    yield "shifted", moved.calibrate(X, 2 * y + 9), SHARES
    grid = Quantile(kernel="matern", level_kernel="identity", anchors=SHARES, **SMALL)
    yield "identity", grid.fit(X, y), SHARES
    # Noise that is widest in the middle is beyond a linear kernel, and left to local calibration.
    many, _ = simulate(20_000, 3)
    x = many["x"].fillna(0)
    noisy = x + np.random.default_rng(4).normal(size=len(x)) * np.exp(-2 * x**2)
    local = Quantile(kernel="linear", metric="standard", validation_fraction=0.5, **SMALL)
    yield "local", local.fit(many, noisy), SHARES
    shops = X.assign(shop=X["shop"].fillna((X.index.to_series() % 40).astype(str)))
    yield "category", Quantile(kernel="category+linear", **SMALL).fit(shops, y), SHARES
    yield "expectile", itl_dist.InfiniteExpectileRegressor(**SMALL).fit(X, y), SHARES
    labels = np.where(y > 1, "yes", "no")
    yield "cost", itl_dist.InfiniteCostClassifier(**SMALL).fit(X, labels), [-0.8, 0, 0.8]
    yield "level-set", itl_dist.InfiniteOneClassSVM(n_centers=16, max_iter=30).fit(X), SHARES
    yield "svr", itl_dist.InfiniteSVR(**SMALL).fit(X, y), [0, 0.2]
    yield from fitted_to_shapes(*simulate(6000, 5))
    yield from fitted_to_sizes()
    yield from fitted_to_other_targets(X, y)


def fitted_to_shapes(X, y):
    """Models with networks, rounds, constraints, exposure, codes, a trend, and refined curves."""
    Quantile, rng = itl_dist.InfiniteQuantileRegressor, np.random.default_rng(6)
    small = SMALL | {"kernel": "partition+linear", "validation_fraction": 0.4}
    yield "members", Quantile(**small, n_members=2, network_share=0.5).fit(X[:600], y[:600]), SHARES
    yield "rounds", Quantile(**small, n_rounds=2).fit(X, y), SHARES
    ordered = Quantile(**small, monotonic_cst={"x": 1}).fit(X, y)
    yield "monotone", ordered.calibrate(*simulate(300, 1), by="shop"), SHARES
    modes = 10 * X["years"] + np.where(rng.random(len(y)) < 0.2 + X["till"] / 65, 5, -5)
    for name, signs in {"modes": None, "ordered-modes": {"years": 1}}.items():
        model = Quantile(**small, target_transform="linear", monotonic_cst=signs)
        yield name, model.fit(X, modes + y / 4), SHARES
    claims = (rng.random(len(y)) < 0.5 * (y > 1.5) + 0.05) * rng.pareto(2, len(y))
    yield "claims", Quantile(**small, target_transform="linear").fit(X, claims), [*SHARES, 0.999]
    yield "exposure", Quantile(**small, exposure_column="years").fit(X, claims), [*SHARES, 0.999]
    day = X["when"].dt
    effects = 4 * (day.day == 1) + day.year + day.day_of_year / 365 + rng.normal(size=40)[X["till"]]
    yield "discovered", Quantile(**SMALL).fit(X, y + 3 * effects), SHARES


def fitted_to_sizes():
    """Models of a column with many values, and of a network on many columns."""
    Quantile, (X, y) = itl_dist.InfiniteQuantileRegressor, simulate(27_000, 7)
    who = np.arange(len(y)) % 9000
    shops = X.assign(shop=np.r_[["north", "süd"], np.arange(2, 9000)][who])
    yield "many", Quantile(kernel="linear", **SMALL).fit(shops, y + np.sin(who)), SHARES
    wide = Quantile(
        kernel="linear", network_share=0.5, validation_fraction=0, effort="fast", **SMALL
    )
    yield "wide", wide.fit(widened(X[:600]), y[:600]), SHARES


def fitted_to_other_targets(X, y):
    """Models of a censored target, of many classes and of several targets, and a LASSO."""
    Quantile, waves = itl_dist.InfiniteQuantileRegressor, np.sin(np.outer(X["years"], [20, 30]))
    censored = Quantile(censored_column="short", **SMALL)
    yield "censored", censored.fit(X.assign(short=X["till"] < 12), np.exp(y)), SHARES
    labels = np.array(["a", "b", "c", "é"])[(waves > 0) @ [1, 2]]
    classifier = itl_dist.InfiniteCostClassifier(effort="fast").fit(X[:250], labels[:250])
    yield "classes", classifier.calibrate(X[250:], labels[250:], by="open"), [0]
    yield "targets", Quantile(effort="fast").fit(X[:250], waves[:250]), SHARES
    yield "lasso", itl_dist.InfiniteLasso().fit(X, y), SHARES


def widened(X):
    return X.assign(**{f"wave_{k}": np.sin(k * X["years"]) for k in range(1, 20)})


def forecasters():
    """Names, forecasters of amounts and of counts, and the rows to ask them about."""
    frame = shops(days=800, count=3).assign(visits=lambda rows: rows["units"].round(-1))
    past, ahead = cut(frame, 7)
    settings = SHOPS | SMALL | {"past_columns": ["visits"]}
    for name, target in {"forecast": past["units"], "counts": past["units"] % 4 // 1}.items():
        model = itl_dist.InfiniteForecaster(**settings)
        yield name, model.fit(past.drop(columns="units"), target), ahead
    known = {"holidays": "DE", "censored_column": "short", "monotonic_cst": {"promoted": 1}}
    open_days = past[past["day"].dt.day_of_week < 5].assign(short=lambda rows: rows.index % 9 == 0)
    model = itl_dist.InfiniteForecaster(**settings, **known)
    model.fit(open_days.drop(columns="units"), open_days["units"])
    yield "planner", model, ahead[ahead["day"].dt.day_of_week < 5]
    hours = frame.assign(day=frame["day"][0] + (frame["day"] - frame["day"][0]) / 24)
    hours = hours.assign(day=hours["day"].dt.tz_localize("UTC"), heat=np.sin(hours.index / 3))
    past, ahead = hours.groupby("shop").head(-7), hours.groupby("shop").tail(7)
    model = itl_dist.InfiniteForecaster(**settings)
    yield "hourly", model.fit(past.drop(columns="units"), past["units"] + 9 * past["heat"]), ahead


def answers_of(estimator, X, levels):
    return [
        [method, arguments, getattr(estimator, method)(X, *arguments).tolist()]
        for method, arguments in questions(estimator, levels).items()
    ]


def questions(estimator, levels):
    """The methods to call, and their arguments after X."""
    asked = {"predict": [levels], "predict_raw": [levels], "predict_interval": [0.8], "cdf": [1.0]}
    asked |= {name: [] for name in ("predict_mean", "predict_proba", "decision_function")}
    asked |= {"predict_set": [0.9]} | ({"predict_raw": []} if levels == [0] else {})
    return {name: arguments for name, arguments in asked.items() if hasattr(estimator, name)}


def freeze(archive):
    X, _ = simulate(12, 2)
    X.loc[0, "shop"], X.loc[1, "x"], X.loc[2, "when"] = "unseen", 50.0, pd.NaT
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings():
        warnings.simplefilter("ignore", itl_dist.ItlWarning)
        folder, answers = Path(name), {}
        X.to_parquet(folder / "rows.parquet")
        registry = Registry.at(folder / "registry")
        registry.create()
        for model, estimator, levels in fitted():
            estimator.save(folder / model)
            rows = X
            if model == "wide":
                (rows := widened(X)).to_parquet(folder / f"{model}.parquet")
            answers[model] = answers_of(estimator, rows, levels)
            if model in ("expectile", "svr"):
                version = Version(created=datetime.now(UTC), parent=registry.index().current)
                registry.commit(registry.write(estimator._stored(), version, {}))
        for model, estimator, rows in forecasters():
            estimator.save(folder / model)
            rows.to_parquet(folder / f"{model}.parquet")
            answers[model] = answers_of(estimator, rows, SHARES)
        registry.rollback()  # So that the current version is not simply the last.
        answers["registry"] = answers["expectile"]
        (folder / "answers.json").write_text(json.dumps(answers))
        return shutil.make_archive(
            str(archive).removesuffix(".tar.xz"), "xztar", folder, owner="root", group="root"
        )


if __name__ == "__main__":
    path = Path(sys.argv[1]) if sys.argv[1:] else HERE / f"{itl_dist.__version__}.tar.xz"
    if path.exists():
        sys.exit(f"error: {path} exists, and a release's models are never replaced")
    print(freeze(path))
