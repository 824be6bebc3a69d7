import numpy as np
import pandas as pd
import pytest

from itl_dist import InfiniteOneClassSVM
from itl_dist.data.rows import Rows
from itl_dist.inference.metrics import Totals

pytestmark = pytest.mark.filterwarnings("ignore:level .* has too few")

RNG = np.random.default_rng(0)
X, X_NEW = RNG.normal(size=(50_000, 2)), RNG.normal(size=(20_000, 2))
ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
CIRCLE = np.c_[np.cos(ANGLES), np.sin(ANGLES)]


@pytest.fixture(scope="module")
def model():
    return InfiniteOneClassSVM(n_jobs=1).fit(X)


@pytest.fixture(scope="module")
def laplace():
    return InfiniteOneClassSVM(kernel="laplace", n_jobs=1).fit(X)


@pytest.mark.parametrize(("level", "radius"), [(0.01, 3.035), (0.05, 2.448), (0.5, 1.177)])
def test_sets_of_a_normal_cloud_are_discs_that_leave_out_their_share(model, laplace, level, radius):
    for fitted in (laplace, model):
        share = np.mean(fitted.predict(X_NEW, level) < 0)
        assert share == pytest.approx(level, abs=4 * np.sqrt(level * (1 - level) / 5000))
        assert (fitted.predict(0.9 * radius * CIRCLE, level) == 1).all()
        assert (fitted.predict(1.1 * radius * CIRCLE, level) == -1).all()


@pytest.mark.parametrize(
    "settings",
    [{}, {"calibration": False}, {"kernel": "gaussian"}, {"metric": "rank"}, {"anchors": [0.1]}],
    ids=str,
)
def test_sets_nest_and_never_hold_distant_rows(settings):
    model = InfiniteOneClassSVM(n_jobs=1, **settings).fit(X[:150])
    levels = np.geomspace(1e-12, 1, 200)
    sides = model.predict(2 * X_NEW[:1000], levels)
    assert (np.diff(sides) <= 0).all()
    assert (sides[:, -1] == -1).all()
    assert (model.predict(np.vstack([100 * CIRCLE, 1e300 * CIRCLE]), levels) == -1).all()


def test_scores_rank_rows_beyond_the_last_level(model):
    radii = np.array([0, 1, 2, 3, 4, 5, 7, 10, 20, 100, 1e4, 1e9])
    for direction in CIRCLE[::5]:
        assert (np.diff(model.score_samples(np.outer(radii, direction))) < 0).all()


def test_the_score_is_the_logit_of_the_level_at_which_a_row_leaves(model):
    inside = model.score_samples(X_NEW) >= np.log(0.3 / 0.7)
    np.testing.assert_array_equal(inside, model.predict(X_NEW, 0.3) == 1)
    np.testing.assert_array_equal(model.decision_function(X_NEW) >= 0, model.predict(X_NEW) == 1)


def test_the_bandwidth_resolves_a_hole():
    angle = np.random.default_rng(1).uniform(0, 2 * np.pi, 200)
    ring = np.c_[np.cos(angle), np.sin(angle)] + 0.03 * X[:200]
    model = InfiniteOneClassSVM(n_jobs=1).fit(ring)
    assert (model.predict(0.6 * CIRCLE) == -1).all()
    assert (model.predict(CIRCLE) == 1).mean() > 0.9


def test_shares_hold_at_a_flat_peak():
    """A few wild values set the scale, so most rows sit at the very top of the density."""
    wild = np.random.default_rng(2).standard_t(1, (12_000, 3)) ** 3
    wild[:, 0] = X[:12_000, 0]
    model = InfiniteOneClassSVM(n_centers=128, n_jobs=1).fit(wild[:6000])
    shares = (model.predict(wild[6000:], [0.05, 0.5, 0.9]) < 0).mean(axis=0)
    np.testing.assert_allclose(shares, [0.05, 0.5, 0.9], atol=0.04)


def test_identical_rows_are_inside_and_others_are_not():
    model = InfiniteOneClassSVM(n_jobs=1).fit(np.ones((40, 2)))
    assert model.predict([[1, 1], [50, 1]]).tolist() == [1, -1]


def test_scores_report_the_shares_and_notice_drift(model):
    def scores(X):
        rows = Rows(X, np.zeros(len(X)), np.ones(len(X)))
        return Totals.of(model._model, rows).scores(model._model.task)

    same, shifted = scores(X_NEW), scores(X_NEW + 1)
    flagged = (model.predict(X_NEW, same["levels"]) < 0).mean(axis=0)
    np.testing.assert_allclose(same["coverage"], flagged)
    assert same["coverage_error"] < 0.03 < 0.15 < shifted["coverage_error"]
    assert 2 * same["loss"] < shifted["loss"] < same["constant_loss"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "laplace+linear"}, "with no target, use one of"),
        ({"kernel": "partition"}, "with no target, use one of"),
        ({"metric": "learned"}, "needs a target"),
        ({"basis": "fourier"}, "would not flag distant rows"),
        ({"kernel": "chi2"}, "not negative"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        InfiniteOneClassSVM(**settings).fit(X[:30])


def test_a_new_category_and_an_impossible_pair_are_flagged():
    shop = RNG.integers(8, size=5000)
    frame = pd.DataFrame(X[:5000]).assign(shop=shop.astype(str), till=(shop // 2).astype(str))
    model, new = InfiniteOneClassSVM(n_jobs=1).fit(frame[:3000]), frame[3000:]
    assert np.mean(model.predict(new) < 0) == pytest.approx(0.05, abs=0.035)
    assert (
        np.mean(model.predict(new.assign(till=((shop[3000:] // 2 + 1) % 4).astype(str))) < 0) > 0.9
    )
    with pytest.warns(UserWarning, match="never saw"):
        assert np.mean(model.predict(new.assign(shop="new")) < 0) > 0.9


def test_a_few_wild_training_rows_do_not_blind_it():
    model = InfiniteOneClassSVM(n_jobs=1).fit(np.vstack([X[:2000], 1e9 * CIRCLE[:6]]))
    assert (model.predict(4.5 * CIRCLE) == -1).all()
    assert (model.predict(1.5 * CIRCLE) == 1).all()
