"""``itl fit``, ``predict`` and ``evaluate``, run in this process."""

import io
import json
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist import InfiniteQuantileRegressor, load
from itl_dist.calibration import fresh
from itl_dist.estimators import ESTIMATORS
from itl_dist.storage.models import load_model
from itl_dist.storage.registry.layout import Version
from itl_dist.storage.registry.versions import Registry

CHEAP = {"validation_fraction": 0, "kernel": "laplace", "n_centers": 16}


@pytest.fixture(scope="module")
def sales():
    rng, n = np.random.default_rng(0), 80
    frame = pd.DataFrame(
        {
            "ticket": [f"{k:04}" for k in range(n)],
            "shop": rng.choice(["North", "South", "NA"], n),
            "zone": rng.choice(["01", "02", "10"], n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
            "promo": rng.random(n) < 0.5,
            "price": rng.uniform(1, 9, n).round(2),
        }
    )
    return frame.assign(units=(frame.price + 3 * (frame.zone == "10") + rng.random(n)).round(1))


@pytest.fixture(scope="module")
def model(sales):
    return InfiniteQuantileRegressor(**CHEAP).fit(sales.iloc[:, 1:-1], sales.units)


@pytest.fixture(scope="module")
def stored(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("models") / "model.zarr")
    return path


@pytest.fixture
def itl(itl, sales, stored, tmp_path, monkeypatch):
    """Run a command among sales.csv, model.zarr and cheap.yaml."""
    monkeypatch.chdir(tmp_path)
    sales.to_csv("sales.csv", index=False)
    (tmp_path / "model.zarr").symlink_to(stored)
    (tmp_path / "cheap.yaml").write_text(json.dumps({"model": CHEAP}))
    return itl


def table(text):
    """The output as text, but for its quantiles, which are parsed without any loss."""
    frame = pd.read_csv(io.StringIO(text), dtype=str)
    return frame.assign(**{name: frame[name].map(float) for name in frame if name[0] == "q"})


def test_a_european_file_fits_the_model_that_the_frame_does(itl, sales, model):
    style = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "utf-16"}
    sales.to_csv("saved.csv", **style)
    _, log = itl("fit saved.csv --target UNITS --drop ticket --config cheap.yaml --out new.zarr")
    assert_array_equal(load("new.zarr").predict(sales), model.predict(sales))
    assert "separator ';', decimal mark ','" in log
    assert "Fitted 80 rows" in log


def test_missing_codes_of_training_hold_in_prediction(itl, sales):
    sales.assign(price=sales.price.mask(sales.index < 9, -999)).to_csv("gaps.csv", index=False)
    _, log = itl("fit gaps.csv --target units --missing -999 --config cheap.yaml --out new.zarr")
    assert "notice: column 'zone' holds codes such as '0" in log
    assert "notice: column 'ticket' looks like an identifier" in log
    expected = load("new.zarr").predict(sales.assign(price=sales.price.mask(sales.index < 9)))
    assert_array_equal(table(itl("predict new.zarr gaps.csv")[0])["q0.5"], expected)


def test_a_column_that_was_empty_in_training_may_later_hold_anything(itl, sales):
    sales[["price", "units"]].assign(shop=None).to_csv("gaps.csv", index=False)
    _, log = itl("fit gaps.csv --target units --config cheap.yaml --out new.zarr")
    assert "no values are in column 'shop'" in log
    assert itl("predict new.zarr sales.csv")[0] == itl("predict new.zarr gaps.csv")[0]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_few_respelled_rows_are_read_as_training_was(itl, sales, model, suffix):
    rows = sales[sales.zone == "10"][:3]
    typed = rows.assign(shop=rows.shop.str.lower() + " ", zone=10, units="unknown")
    typed = typed.rename(columns=str.upper).iloc[:, ::-1]
    getattr(typed, f"to_{suffix}")(f"few.{suffix}")
    out, log = itl(f"predict model.zarr few.{suffix} --levels 0.9,0.25 --keep ticket --keep shop")
    assert out.startswith(f"ticket,shop,q0.9,q0.25\n{rows.ticket.iloc[0]},{typed.SHOP.iloc[0]},")
    assert_array_equal(table(out).iloc[:, 2:], model.predict(rows, levels=[0.9, 0.25]))
    assert "notice" not in log


def test_kept_inputs_stay_as_written(itl, sales):
    sales[:5].to_csv("few.csv", sep=";", decimal=",", date_format="%d %b %Y", index=False)
    out, _ = itl("predict model.zarr few.csv --keep price --keep day --keep promo")
    kept = ["price", "day", "promo"]
    assert table(out)[kept].equals(pd.read_csv("few.csv", sep=";", dtype=str)[kept])


def test_class_labels_pass_through(itl, sales):
    rows = sales[["price"]].assign(busy=np.where(sales.price > 5, "Yes", "No"))
    rows.to_csv("labels.csv", index=False)
    itl("fit labels.csv --task cost --target busy --config cheap.yaml --out cost.zarr")
    assert (table(itl("predict cost.zarr labels.csv")[0])["cost0"] == rows.busy).mean() > 0.9


def test_each_output_format_holds_every_row_in_order(itl, sales, model, monkeypatch):
    monkeypatch.setattr("itl_dist.workflows.score._SPAN_ANSWERS", 33)
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "zarr": xr.open_zarr}
    for suffix, reader in readers.items():
        assert itl(f"predict model.zarr sales.csv --out out.{suffix}")[0] == ""
        assert_allclose(reader(f"out.{suffix}")["q0.5"], model.predict(sales), rtol=1e-12)


def test_workers_read_text_that_is_staged_for_them(itl, sales, model, client, s3_url):
    sales.to_csv(f"{s3_url}/sales.csv.gz", index=False)
    cluster = f"--scheduler {client.scheduler.address} --staging shared"
    itl(f"predict model.zarr {s3_url}/sales.csv.gz {cluster} --out {s3_url}/out.parquet")
    assert_array_equal(pd.read_parquet(f"{s3_url}/out.parquet")["q0.5"], model.predict(sales))


def test_staging_in_a_bucket_leaves_nothing(itl, sales, model, s3_url):
    out, _ = itl(f"predict model.zarr sales.csv --staging {s3_url}/staging")
    assert_array_equal(table(out)["q0.5"], model.predict(sales))
    assert not fsspec.filesystem("s3", use_listings_cache=False).find(s3_url)


def test_evaluate_gives_the_pinball_loss_and_a_report(itl, sales, model, tmp_path):
    scores = json.loads(itl("evaluate model.zarr sales.csv --json --report page.html")[0])
    levels = np.array(scores["levels"])
    with pytest.warns(match="extrapolated"):
        miss = sales.units.to_numpy()[:, None] - model.predict(sales, levels=levels)
    assert scores["pinball"] == pytest.approx(np.maximum(levels * miss, (levels - 1) * miss).mean())
    assert "<html" in (tmp_path / "page.html").read_text()


def test_a_registry_stands_for_its_current_model(itl, stored):
    registry = Registry.at("models")
    registry.create()
    number = registry.write(load_model(stored), Version(created=datetime.now(UTC)), {})
    registry.commit(number)
    registry.promote(number)
    for command in ("predict {} sales.csv", "evaluate {} sales.csv --json"):
        assert itl(command.format("models"))[0] == itl(command.format("model.zarr"))[0]


def test_parquet_decimals_dictionaries_and_nullable_types_read_as_text_does(itl, sales):
    rows = sales.convert_dtypes().astype({"shop": "category"})
    rows.loc[:4, ["promo", "price", "zone"]] = pd.NA
    rows.to_csv("gaps.csv", index=False)
    prices = [None if it is pd.NA else Decimal(str(it)) for it in rows.price]
    rows.assign(price=prices).to_parquet("gaps.parquet")
    assert itl("predict model.zarr gaps.parquet")[0] == itl("predict model.zarr gaps.csv")[0]


def test_a_model_of_unnamed_arrays_can_be_evaluated(itl, sales):
    rows = sales[["units", "price"]]
    InfiniteQuantileRegressor(**CHEAP).fit(rows.values[:, 1:], rows.values[:, 0]).save("bare.zarr")
    rows.to_csv("rows.csv", index=False)
    assert "--target" in itl("evaluate bare.zarr rows.csv", fails=True)[1]
    out, log = itl("evaluate bare.zarr rows.csv --target units --json")
    assert json.loads(out)["skill"] > 0.2
    assert "are taken to be price" in log


FIT = "fit bad.csv --out new.zarr --config cheap.yaml"
ROW = "shop,zone,day,promo,price\nNorth,01,2024-01-01,true,"


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        ("fit absent.csv --target y --out new.zarr", "", "absent.csv: no such file"),
        (f"{FIT} --target z", "x,y\n1,2\n", "no column 'z'; the data has: x, y"),
        (f"{FIT} --target y --drop z", "x,y\n1,2\n", "no column 'z'"),
        (f"{FIT} --target y --time z", "x,y\n1,2\n", "no column 'z'"),
        (FIT, "x,y\n1,2\n", "--target"),
        (f"{FIT} --target y", "x,y\n", "no rows"),
        (f"{FIT} --target y", "x,y\n1,\n2,NA\n", "has a target"),
        (f"{FIT} --target y", "y\n1\n2\n", "no input column"),
        (f"{FIT} --target y", "x,y\n1,2\n2,inf\n", "line 3: column 'y' holds numbers, but 'inf'"),
        (f"{FIT} --target y", "x,y\n1,low\n2,high\n", "the target 'y' must hold numbers, not"),
        (f"{FIT} --target y --weight w", "x,y,w\n1,2,1\n2,3,-1\n", "negative"),
        (f"{FIT} --target y --task median", "", "'median' is not one of"),
        (f"{FIT} --target y --type x", "", "--type takes COL=number"),
        (f"{FIT} --target y --type x=text", "", "data.types.x"),
        (f"{FIT} --target y --separator ';;'", "", "data.separator"),
        (f"{FIT} --target y --encoding hex", "", "data.encoding"),
        (f"{FIT} --target y --header-line 9", "x,y\n1,2\n", "line 9: no header there"),
        ("fit bad.csv --target y --out bad.csv", "x,y\n1,2\n", "bad.csv"),
        ("predict absent.zarr sales.csv", "", "absent.zarr"),
        ("predict model.zarr bad.csv", "shop,zone\na,b\n", "no column 'day', 'promo', 'price'"),
        ("predict model.zarr bad.csv --out out.csv", f"{ROW}cheap\n", "line 2: column 'price'"),
        ("predict model.zarr sales.csv --levels 0.5,1", "", "level 1 is out of range"),
        ("predict model.zarr sales.csv --levels nan", "", "level nan is out of range"),
        ("predict model.zarr sales.csv --levels 5%", "", "--levels takes numbers"),
        ("predict model.zarr sales.csv --keep z", "", "no column 'z'"),
        ("predict model.zarr sales.csv --keep q0.5", "", "has the name of a prediction"),
        ("predict model.zarr sales.csv --out out.xlsx", "", "must end in .csv or"),
        ("predict model.zarr sales.csv --out sales.csv", "", "would overwrite the input"),
        ("predict model.zarr sales.csv --out model.zarr", "", "would overwrite the input"),
        ("evaluate model.zarr bad.csv", f"{ROW}1\n", "no column 'units': name the true values"),
        ("evaluate model.zarr sales.csv --report sales.csv", "", "must end in .html"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(itl, tmp_path, command, content, message):
    (tmp_path / "bad.csv").write_text(content)
    before = {it: it.is_file() and it.read_bytes() for it in tmp_path.iterdir()}
    out, error = itl(command, fails=True)
    assert error.startswith("error: ")
    assert message in error
    assert not out
    assert {it: it.is_file() and it.read_bytes() for it in tmp_path.iterdir()} == before


def test_too_many_levels_are_refused(itl):
    levels = ",".join(map(str, np.linspace(0.1, 0.9, 10_001)))
    assert "limit is 10,000" in itl(f"predict model.zarr sales.csv --levels {levels}", True)[1]


def test_help_names_every_task_and_imports_nothing_heavy():
    script = (
        "import sys; from itl_dist.cli.main import app\n"
        "app(['fit', '--help'], standalone_mode=False)\n"
        "assert not {'numba', 'sklearn', 'pyarrow', 'dask', 'prefect'} & set(sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stderr
    assert all(task in shown.stdout for task in ESTIMATORS)


def test_predict_gives_the_whole_distribution(itl, model, sales):
    flags = "--mean --interval 0.8 --cdf 5,7.5 --shortfall 0.2 --tail lower --samples 2"
    out = itl(f"predict model.zarr sales.csv {flags}")[0]
    found = pd.read_csv(io.StringIO(out))
    expected = {
        "mean": model.predict_mean(sales),
        "low0.8": model.predict_interval(sales, 0.8)[:, 0],
        "high0.8": model.predict_interval(sales, 0.8)[:, 1],
        "cdf5": model.cdf(sales, 5),
        "cdf7.5": model.cdf(sales, 7.5),
        "shortfall0.2": model.expected_shortfall(sales, 0.2, "lower"),
    } | dict(zip(["sample1", "sample2"], model.sample(sales, 2, random_state=0).T, strict=True))
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected))


def test_predict_gives_probabilities_and_outlier_scores(itl, sales):
    X = sales[["price"]]
    costs = ESTIMATORS["cost"](**CHEAP, level=0.5).fit(X, sales.units > 6)
    sets = ESTIMATORS["level-set"](**CHEAP).fit(X)
    costs.save("costs.zarr")
    sets.save("sets.zarr")
    assert itl("predict costs.zarr sales.csv")[0].startswith("cost0.5\n")
    for command, expected in {
        "costs.zarr sales.csv --probability": costs.predict_proba(X)[:, 1],
        "sets.zarr sales.csv --score": sets.score_samples(X),
    }.items():
        assert_allclose(pd.read_csv(io.StringIO(itl(f"predict {command}")[0])).squeeze(), expected)


@pytest.mark.filterwarnings("ignore:level 0.05 has too few")
def test_calibrate_stores_what_python_would(itl, stored, sales):
    itl("calibrate model.zarr sales.csv --by shop --out calibrated.zarr")
    expected = load(stored).calibrate(sales.iloc[:, 1:-1], sales.units, by="shop")
    assert_allclose(
        load("calibrated.zarr").predict_interval(sales), expected.predict_interval(sales)
    )
    sales[:25].to_csv("few.csv", index=False)
    assert "notice: 25 rows are too few" in itl("calibrate model.zarr few.csv --out few.zarr")[1]


def test_calibrate_refuses_to_overwrite_what_was_saved_meanwhile(itl, stored, monkeypatch):
    real = fresh.recalibrate

    def overtaken(*arguments):
        load(stored).set_params(level=0.7).save("shared.zarr")
        return real(*arguments)

    load(stored).save("shared.zarr")
    monkeypatch.setattr(fresh, "recalibrate", overtaken)
    message = itl("calibrate shared.zarr sales.csv --out shared.zarr", fails=True)[1]
    assert "another process has saved it" in message
    assert load("shared.zarr").level == 0.7


def test_explain_rates_and_importance_give_what_python_does(itl, model, sales):
    def table(command):
        return pd.read_csv(io.StringIO(itl(command)[0]))

    sales[:9].drop(columns="units").to_csv("few.csv", index=False)
    found = table("explain model.zarr few.csv --level 0.9 --keep ticket")
    assert_allclose(found.drop(columns="ticket"), model.explain(sales[:9], 0.9), atol=1e-12)
    found = table("explain model.zarr few.csv --level mean --background few.csv")
    assert_allclose(found, model.explain(sales[:9], "mean", background=sales[:9]), atol=1e-12)
    found = table("rates model.zarr few.csv --levels mean,0.9")
    assert_allclose(found.iloc[:, 2:], model.rate_table(sales[:9], ["mean", 0.9]).iloc[:, 2:])
    found = table("importance model.zarr sales.csv").set_index("column")
    assert_allclose(found, model.column_importance(sales.iloc[:, 1:-1], sales.units), atol=1e-12)
