import json

import numpy as np
import pandas as pd
import pytest
from typer import Typer
from typer.testing import CliRunner

from itl_dist import InfiniteQuantileRegressor, ItlError
from itl_dist.cli.backtest import backtest

PLAIN = {"kernel": "linear", "validation_fraction": 0, "n_jobs": 1}


@pytest.fixture
def rows():
    """Ten rows on each of 40 days, out of order. The target jumps on the 31st day."""
    random = np.random.default_rng(0)
    day, x = random.permutation(400) // 10, random.random(400)
    times = pd.Timestamp("2024-03-01 09:00") + pd.to_timedelta(day, "D")
    y = 5 * x + random.normal(size=400) + 50 * (day >= 30)
    return pd.DataFrame({"day": times, "x": x, "y": y})


@pytest.fixture
def run(tmp_path):
    app, config, data = Typer(), tmp_path / "config.yaml", tmp_path / "rows.parquet"
    app.command()(backtest)
    config.write_text(json.dumps({"model": PLAIN, "data": {"target": "y"}}))

    def run(rows, flags):
        rows.to_parquet(data)
        arguments = [str(data), "--config", str(config), *flags.split()]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    return run


def layout(output):
    return [(it["origin"], it["training_rows"], it["rows"]) for it in json.loads(output)["folds"]]


def test_each_fold_is_a_fit_that_never_saw_its_future(run, rows):
    output = run(rows, "--time day --folds 2 --json")
    assert layout(output) == [("2024-03-21T09:00:00", 200, 100), ("2024-03-31T09:00:00", 300, 100)]
    calm, jump = json.loads(output)["folds"]
    past, future = rows[rows["day"] < "2024-03-31"], rows[rows["day"] >= "2024-03-31"]
    model = InfiniteQuantileRegressor(**PLAIN, time_column="day").fit(past[["day", "x"]], past["y"])
    median_loss = np.abs(future["y"] - model.predict(future)).mean() / 2
    assert jump["loss_by_level"][4] == pytest.approx(median_loss, rel=0.01)
    assert calm["loss"] < 1 < 20 < jump["loss"]
    assert json.loads(output)["overall"]["loss"] == pytest.approx((calm["loss"] + jump["loss"]) / 2)


def test_horizon_and_window(run, rows):
    output = run(rows, "--time day --folds 2 --horizon 7 --window 10 --json")
    assert layout(output) == [("2024-03-27", 100, 70), ("2024-04-03", 100, 70)]


def test_numeric_times_with_a_hole_and_rows_with_no_time(run, rows):
    day = (rows["day"] - rows["day"].min()).dt.days
    rows = rows.assign(day=day.where(day > 0))[(day < 30) | (day >= 35)]
    table = run(rows, "--time day --folds 3 --horizon 5").splitlines()
    assert [line.split()[:3] for line in table[-3:-1]] == [["25", "240", "50"], ["35", "290", "50"]]
    assert table[-1].split()[:2] == ["overall", "100"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "--time"),
        ("--time date", "no column 'date'"),
        ("--time day --folds 0", "folds must be a positive number"),
        ("--time day --folds 30", "too few distinct times"),
        ("--time day --horizon 10", "span only 39 days"),
        ("--time day --window 0.1", "widen the window"),
    ],
)
def test_bad_arguments_are_named(run, rows, flags, cause):
    with pytest.raises(ItlError, match=cause):
        run(rows, flags)
