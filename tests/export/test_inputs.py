"""A file reads its inputs exactly as the model reads a table."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_ndtr

from itl_dist._util.errors import InputError
from itl_dist.data.encoder import Column, Encoder
from itl_dist.export.check import open_session
from itl_dist.export.encoder import encode
from itl_dist.export.file import to_onnx
from itl_dist.export.graph import hstack, placeholder
from itl_dist.export.maps import smooth
from itl_dist.export.rows import as_table, check_inputs
from itl_dist.export.serialize import serialize
from itl_dist.export.trees import leaves_of
from itl_dist.model.bases.partition import Bins, PartitionBasis
from tests.export.running import run


def evaluate(tensor, placeholders, inputs, width):
    content = serialize(placeholders, {"out": tensor}, {"out": (width,)}, {})
    return open_session(content).run(None, inputs)[0]


def encoded(encoder, inputs, missing=()):
    graph = encode(encoder, missing)
    return evaluate(graph.X, graph.inputs, inputs, len(encoder.fields))


@pytest.mark.parametrize("name", ["quantile", "discovered", "many", "level-set"])
def test_the_encoded_matrix_is_the_models(name, stored):
    model = stored(name)
    inputs = check_inputs(model)
    expected = model.encoder.encode(as_table(model.encoder, inputs))[0]
    np.testing.assert_array_equal(encoded(model.encoder, inputs), expected)


@pytest.mark.parametrize("zone", [None, "Europe/Paris", "Australia/Lord_Howe", "-03:30"])
def test_times(zone):
    encoder = Encoder((Column("t", "timestamp", zone=zone, seasonal=True, monthly=True),))
    quarter_hours = 1_577_836_800 + 900.0 * np.arange(366 * 96)
    centuries = np.random.default_rng(0).uniform(-3e9, 5e9, 20_000).round(3)
    inputs = {"t": np.r_[quarter_hours, quarter_hours - 1, centuries, np.nan][:, None]}
    expected = encoder.encode(as_table(encoder, inputs))[0]
    np.testing.assert_array_equal(encoded(encoder, inputs), expected)


def test_categories_stay_text():
    values = np.array(["01", "1", "süd", "NA", "a,b\n", "日本"], object)
    encoder = Encoder((Column("c", "category", values, rare_share=0.1),))
    asked = np.array([*values, "001", "", "null"], object)[:, None]
    found = encoded(encoder, {"c": asked})[:, 0]
    np.testing.assert_array_equal(found, [0, 1, 2, 3, 4, 5, 6, np.nan, np.nan])


def test_booleans_have_many_spellings():
    encoder = Encoder((Column("b", "category", np.array(["no", "yes"], object), boolean=True),))
    asked = np.array(["yes", "True", "1", "N", "false", "maybe"], object)[:, None]
    np.testing.assert_array_equal(encoded(encoder, {"b": asked})[:, 0], [1, 1, 1, 0, 0, np.nan])


def test_categories_have_their_usual_other_spellings():
    known = np.array(["North east", "007", "3.0", "5", "mW", "MW"], object)
    asked = ["north east", "NORTH EAST", "North East", "7", "3", "5.0", "mW", "MW", "mw", "50"]
    found = encoded(Encoder((Column("c", "category", known),)), {"c": np.c_[asked].astype(object)})
    np.testing.assert_array_equal(found[:, 0], [0, 0, 0, 1, 2, 3, 4, 5, np.nan, np.nan])


def test_the_users_words_for_missing():
    known = np.array(["a"], object)
    columns = Column("x", "number"), Column("c", "category", known, rare_share=0.1)
    encoder = Encoder((*columns, Column("t", "timestamp")))
    inputs = {
        "x": np.array([[-999.0], [1.0]]),
        "c": np.array([["-999"], ["b"]], object),
        "t": np.array([[0.0], [60.0]]),
    }
    gaps = np.isnan(encoded(encoder, inputs, ["-999", "1970-01-01"]))
    assert gaps.tolist() == [[True] * 5, [False] * 5]


def test_rows_on_thresholds_reach_the_models_leaves():
    """Trees with any sets of bins, and edges that float32 could not tell apart."""
    rng, edges = np.random.default_rng(0), 1 + 1e-12 * np.arange(70)
    bins = Bins(np.r_[edges, edges[:9]], np.array([0, 70, 79, 79]), np.array([0, 4, 0]))
    masks = np.r_[np.zeros(16), np.full(16, 255), rng.integers(256, size=64)].astype(np.uint8)
    children = np.tile([[1, 2], [~0, ~1], [~2, ~3]], (60, 1))
    splits = np.c_[rng.integers(3, size=180), rng.integers(50, 600, 180), children].astype(np.int32)
    splits[::2, 1] = rng.integers(100, 128, 90)
    basis = PartitionBasis(bins, splits, 3 * np.arange(61), masks, np.empty(0), np.empty(0))
    X = rng.choice(np.r_[edges, np.nextafter(edges, 2), np.nan, 0], (3000, 3))
    inputs = {name: placeholder(name, float) for name in "abc"}
    leaves = leaves_of(basis, hstack(list(inputs.values())))
    found = evaluate(leaves, inputs, dict(zip("abc", X.T[:, :, None].copy(), strict=True)), 60)
    np.testing.assert_array_equal(found - 4 * np.arange(60), basis.features(X, "float32").T)


def test_the_normal_tail_is_accurate():
    x, z = placeholder("x", float), np.linspace(-8, 8, 5001)[:, None]
    found = evaluate(smooth(log_ndtr, x, -8, 8), {"x": x}, {"x": z}, 1)
    np.testing.assert_allclose(found, log_ndtr(z), 0, 1e-8)


def test_rows_that_predict_refuses_are_marked(stored, frame):
    rows = frame[70:75].assign(years=[0.5, 0, np.nan, 0.5, 0.5], x=[0, 0, 0, np.inf, 1e308])
    outputs = run(to_onnx(stored("exposure"), [0.5, 0.99]).content, rows)
    assert outputs["valid"][:, 0].tolist() == [True, False, False, False, True]
    assert (np.isfinite(outputs["predictions"]) == outputs["valid"]).all()


@pytest.mark.parametrize("unseen", ["missing", "error"])
def test_new_categories_are_counted(unseen, stored, frame):
    model = stored("quantile")
    settings = model.summary["settings"] | {"unseen": unseen}
    model = model.with_summary(model.summary | {"settings": settings})
    outputs = run(to_onnx(model).content, frame[70:73].assign(shop=["North", "elsewhere", None]))
    assert outputs["new_categories"][:, 0].tolist() == [0, 1, 0]
    assert outputs["valid"][:, 0].tolist() == [True, unseen == "missing", True]


def renamed(model, names):
    columns = [replace(it, name=names.get(it.name, it.name)) for it in model.encoder.columns]
    summary = model.summary | {"columns": [column.name for column in columns]}
    return replace(model, encoder=replace(model.encoder, columns=tuple(columns)), summary=summary)


def test_columns_may_have_any_name(stored, frame):
    names = {"x": "probability", "shop": "_1", "open": "__2", "when": "größe / m²", "till": "valid"}
    expected = run(to_onnx(stored("cost")).content, frame)
    found = run(to_onnx(renamed(stored("cost"), names)).content, frame.rename(columns=names))
    assert list(found) == [
        "predictions",
        "probability_",
        "probabilities",
        "valid_",
        "new_categories",
    ]
    np.testing.assert_array_equal(found["probability_"], expected["probability"])


@pytest.mark.parametrize("name", ["predictions", ""])
def test_two_names_are_refused(name, stored):
    with pytest.raises(InputError, match=f"the column '{name}' cannot be an input"):
        to_onnx(renamed(stored("cost"), {"x": name}))
