"""Exposure, against Poisson claims whose rate is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr
from scipy.stats import poisson

from itl_dist import InfiniteQuantileRegressor, ItlError, load
from itl_dist.model.steps.compound import GRID, CompoundPoisson, amount_grid

RNG = np.random.default_rng(0)
X = pd.DataFrame({"malus": RNG.random(20_000), "region": RNG.choice(["n", "s"], 20_000)})
X["years"] = RNG.uniform(0.05, 1, len(X))
RATE = 0.15 * np.exp(1.5 * X["malus"].to_numpy())
COUNTS = RNG.poisson(RATE * X["years"])
AMOUNTS = RNG.gamma(2 * COUNTS, 500)
SETTINGS = {"exposure_column": "years", "monotonic_cst": {"malus": 1}, "effort": "fast"}


@pytest.fixture(scope="module", params=["counts", "amounts"])
def fitted(request):
    y, size = (COUNTS, 1) if request.param == "counts" else (AMOUNTS, 1000)
    return InfiniteQuantileRegressor(**SETTINGS, n_jobs=1).fit(X, y), y, size


def test_single_claims_add_up_to_poisson_counts():
    amounts = amount_grid(1.0, True)
    claims, means = CompoundPoisson(amounts, 1.0 * (amounts == 1), True), np.array([0.02, 0.7, 6])
    inner = np.abs(GRID) < 3.5
    found = np.rint(claims.quantiles(means)[:, inner]).clip(0)
    assert np.mean(found == poisson.ppf(ndtr(GRID[inner]), means[:, None])) > 0.98


def test_the_mean_and_the_chance_of_no_claim_follow_the_exposure(fitted):
    model, y, size = fitted
    rows, year = X[:200], model.predict_mean(X[:200].assign(years=1))
    assert np.abs(np.log(year / (size * RATE[:200]))).mean() < 0.15
    assert model.predict_mean(X[:3000]).mean() == pytest.approx(y.mean(), rel=0.03)
    for years in (0.003, 0.25, 20):
        assert_allclose(model.predict_mean(rows.assign(years=years)), years * year, rtol=0.01)
        none = model.cdf(rows.assign(years=years), 0)
        assert none.mean() == pytest.approx(np.exp(-years * RATE[:200]).mean(), abs=0.02)
    levels = (np.arange(20_000) + 0.5) / 20_000
    with pytest.warns(UserWarning, match="too few"):
        quantiles = model.predict(rows[:5], levels)
    assert_allclose(quantiles.mean(axis=1), model.predict_mean(rows[:5]), rtol=0.02)


def test_the_constraint_holds_after_calibrating_and_saving(fitted, tmp_path):
    model, y, _ = fitted
    model.save(tmp_path / "model")
    stored = load(tmp_path / "model")
    assert_array_equal(stored.predict(X[:50], 0.95), model.predict(X[:50], 0.95))
    stored.calibrate(X[:5000], y[:5000] * (1 + (X["region"][:5000] == "n")), by="region")
    north, south = (stored.predict_mean(X[:50].assign(region=name)).sum() for name in "ns")
    assert north / south == pytest.approx(2, rel=0.25)
    line = pd.DataFrame({"malus": np.linspace(-0.5, 1.5, 400), "region": "n", "years": 0.7})
    for answers in (stored.predict(line, [0.6, 0.8, 0.9, 0.99]), stored.predict_mean(line)):
        assert (np.diff(answers, axis=0) >= 0).all()


@pytest.mark.parametrize(("bad", "words"), [(0, "0"), (-1, "-1"), (np.nan, "a missing value")])
def test_a_bad_exposure_is_named(fitted, bad, words):
    odd = X.assign(years=X["years"].mask(X.index == 5, bad))
    with pytest.raises(ItlError, match=f"the exposure 'years' holds {words}"):
        fitted[0].predict(odd[:10])
    with pytest.raises(ItlError, match=f"the exposure 'years' holds {words}"):
        InfiniteQuantileRegressor(**SETTINGS).fit(odd, COUNTS)


@pytest.mark.parametrize(
    ("column", "y", "words"),
    [
        ("age", COUNTS, "must name one of the inputs"),
        ("region", COUNTS, "not a number"),
        ("years", -COUNTS, "amounts or counts"),
    ],
)
def test_what_cannot_have_an_exposure_is_refused(column, y, words):
    with pytest.raises(ItlError, match=words):
        InfiniteQuantileRegressor(exposure_column=column).fit(X, y)


def test_a_nightly_run_warm_starts_with_an_exposure(project):
    frame = X.assign(units=COUNTS)
    project.configure(model=SETTINGS | {"validation_fraction": 0.2})
    project.put(frame[:6000])
    assert project.run().status == "promoted"
    project.put(frame[6000:6600], "second")
    result = project.run()
    assert (result.status, result.version.start) == ("promoted", "warm")
    means = load(project.registry).predict_mean(X[:2].assign(malus=0.5, region="n", years=[1, 0.5]))
    assert_allclose(means, [0.32, 0.16], rtol=0.2)


def test_a_constraint_that_the_exposure_contradicts_is_refused():
    model = InfiniteQuantileRegressor(exposure_column="years", monotonic_cst={"Years": -1})
    with pytest.raises(ValueError, match="'years' is the exposure"):
        model.fit({"age": [20, 30], "years": [0.5, 1]}, [0, 1])
