"""Columns of very many values: their counts, their effects, and what is stored of them."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from itl_dist import InfiniteQuantileRegressor, ItlError, load
from itl_dist.data.sources.memory import TableSource
from itl_dist.estimators.base import model_of
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.sampling.survey import survey
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.train import plan, train
from tests.fixtures.project import Listener

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")

VALUES, ROWS = 2000, 10_000
LEVELS = np.array([0.1, 0.5, 0.9])
CHEAP = {"kernel": "partition+spread", "n_trees": 32, "n_leaves": 8, "effort": "fast"}
EFFECTS = np.random.default_rng(0).normal(size=VALUES)


@pytest.fixture(scope="module", autouse=True)
def few_codes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("itl_dist.training.sampling.value_effects.MOST_CODED", 100)
        patch.setattr("itl_dist.data.dictionary._FEW", 100)
        yield


def customers(rows, seed, size=1.0):
    random = np.random.default_rng(seed)
    who, x = (VALUES * random.random(rows) ** 2).astype(int), random.random(rows)
    y = size * EFFECTS[who] + 4 * x + random.normal(size=rows)
    return pd.DataFrame({"id": [f"c{k}" for k in who], "x": x, "y": y}), who


def fit(frame, client=None, **settings):
    model = InfiniteQuantileRegressor(**CHEAP | settings, n_jobs=1, random_state=0)
    return model.fit(frame.drop(columns="y"), frame.y, client=client)


def job_of(frame, **model):
    config, log = Config.read(None, data={"target": "y"}, model=CHEAP | model), Listener()
    return config, plan(config, TableSource(pa.table(frame)), ThreadExecutor(1), log)


def sample_of(frame, **model):
    job = job_of(frame, **model)[1]
    return Sample.draw(job, survey(job, 0), 0), job


@pytest.fixture(scope="module")
def model():
    return fit(customers(ROWS, 1)[0])


def test_answers_are_near_those_of_bayes_and_wider_for_fewer_rows(model):
    (old, seen), (new, asked) = customers(ROWS, 1), customers(ROWS, 2)
    count = np.bincount(seen, minlength=VALUES)[asked]
    middle = np.bincount(seen, old.y - 4 * old.x, VALUES)[asked] / (count + 1) + 4 * new.x.values
    bayes = middle[:, None] + np.sqrt(1 + 1 / (count[:, None] + 1)) * ndtri(LEVELS)
    found = model.predict(new, LEVELS)
    misses = (new.y.values[:, None] - answers for answers in (found, bayes))
    loss, least = (np.mean(miss * (LEVELS - (miss < 0))) for miss in misses)
    assert loss < 1.03 * least
    widths = found[:, 2] - found[:, 0]
    assert widths[count == 0].mean() > 1.1 * widths[count > 10].mean()


def test_a_stored_model_finds_the_values_in_any_spelling(model, tmp_path):
    new = customers(200, 2)[0]
    model.save(tmp_path / "m")
    shouted = new.assign(id=" " + new.id.str.upper())
    assert_array_equal(load(tmp_path / "m").predict(shouted), model.predict(new))
    assert xr.open_zarr(tmp_path / "m")["encoder_columns_0_effects_table"].shape[1] == 2


def test_explanations_credit_the_column(model):
    X = customers(300, 2)[0].drop(columns="y")
    rates = model.rate_table(X, 0.5).set_index("value")["q0.5"]
    for label, value in (("c0", "c0"), ("(rare or new)", "nobody")):
        assert_allclose(rates[label], model.predict(X.assign(id=value)).mean(), atol=0.05)
    assert np.corrcoef(model.explain(X[:60]).id, EFFECTS[customers(300, 2)[1][:60]])[0, 1] > 0.7


def test_workers_fit_the_same_model(model, client):
    frame = customers(ROWS, 1)[0]
    assert_array_equal(fit(frame, client).predict(frame), model.predict(frame))


@pytest.mark.parametrize("fraction", [None, 0])
def test_a_row_learns_nothing_from_its_own_target_or_a_held_out_one(fraction):
    frame = customers(ROWS, 1)[0]
    sample, job = sample_of(frame, validation_fraction=fraction)
    matrix = sample.encoded(job, sample.task).compute(scheduler="sync")
    assert_array_equal(matrix[sample.numbers, :-4], sample.rows.X)
    effect, shrinkage, held = matrix[:, 1], matrix[:, 2], matrix[:, -1] > 0
    others = pd.Series(~held).groupby(frame.id).transform("sum").values - ~held
    told = (shrinkage > 0) & (shrinkage < 1)
    prior = sample.leave_one_out.priors["id"]
    assert 0.5 < prior < 2  # The noise has the variance of the effects.
    assert_allclose(shrinkage[told], prior / (others[told] + prior), rtol=1e-5)
    assert not effect[others == 0].any()
    noise = frame.y - 4 * frame.x - EFFECTS[customers(ROWS, 1)[1]]
    assert abs(np.corrcoef(effect, noise)[0, 1]) < 0.04


def test_values_that_teach_nothing_are_not_stored():
    frame, who = customers(ROWS, 1, size=0)
    with warnings.catch_warnings(action="error"):
        model = fit(frame)
        model.predict(frame)
    common = {f"c{k}" for k in np.flatnonzero(np.bincount(who) >= 64)}
    assert {*model_of(model).encoder.column("id").known.values.to_pylist()} == common


def test_each_of_several_columns_is_judged_apart():
    frame = customers(ROWS, 1)[0]
    frame.insert(0, "idle", customers(ROWS, 3)[0].id)
    sample = sample_of(frame)[0]
    assert [field.column for field in sample.fields] == ["idle", "id", "id", "id", "x"]
    assert_array_equal(sample.rows.X[:, -1], frame.x.values[sample.numbers])


def test_subjects_that_are_held_out_whole_keep_their_effects():
    random = np.random.default_rng(0)
    who, age = np.arange(ROWS) % VALUES, random.uniform(20, 80, VALUES)
    frame = pd.DataFrame({"id": [f"c{k}" for k in who], "age": age[who], "x": random.random(ROWS)})
    sample = sample_of(frame.assign(y=EFFECTS[who] + random.normal(size=ROWS)))[0]
    assert sample.holdout.repeats == ("age", "id")
    effects = sample.encoder.encode(pa.table(frame[:VALUES]))[0][:, 1]
    assert np.corrcoef(effects, EFFECTS)[0, 1] > 0.88  # Five rows each allow √(5/6).
    assert not sample.split(0)[1].X[:, 1].any()


def test_copies_of_rows_are_not_taken_for_effects():
    frame = customers(ROWS, 1, size=0)[0]
    assert sample_of(pd.concat([frame, frame]))[0].encoder.column("id").effects is None


def test_a_warm_start_gives_way_to_a_cold_fit():
    config, job = job_of(customers(ROWS // 2, 1)[0], n_trees=2)
    assert "warm" not in train(config, job, previous=train(config, job)).summary


@pytest.fixture
def small_survey(monkeypatch):
    monkeypatch.setattr("itl_dist.data.counts.MAX_CODES", 100)
    monkeypatch.setattr("itl_dist.training.sampling.survey.SAMPLE_ROWS", ROWS // 5)


@pytest.mark.usefixtures("small_survey")
def test_values_beyond_the_sample_are_counted_unless_they_never_repeat():
    frame = customers(ROWS, 1)[0].assign(email=[f"p{k}@corp.example" for k in range(ROWS)])
    sample, job = sample_of(frame)
    counts = survey(job, 0).categories
    found = dict(zip(counts["id"].values.to_pylist(), counts["id"].rows, strict=True))
    assert found == frame.id.value_counts().to_dict()
    assert len(counts["email"]) == len(sample.encoder.column("email").known) == 0
    assert len(sample.encoder.column("id").known) == len(found)


@pytest.mark.usefixtures("small_survey")
@pytest.mark.parametrize("most", [500, 1750])
def test_too_many_values_that_repeat_are_refused(monkeypatch, most):
    monkeypatch.setattr("itl_dist.training.sampling.many_values.MAX_CATEGORIES", most)
    with pytest.raises(ItlError, match=f"'id' has over {most:,} distinct values, and they repeat"):
        fit(customers(ROWS, 1)[0])
