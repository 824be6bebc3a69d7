"""Served answers are `predict`'s, and a request that cannot be answered is told why."""

import json
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from http.client import HTTPConnection

import numpy as np
import pandas as pd
import pytest

from itl_dist import InfiniteForecaster, InfiniteQuantileRegressor
from itl_dist.estimators import ESTIMATORS
from itl_dist.serving.follower import Follower
from itl_dist.serving.request import MAX_BYTES
from itl_dist.storage.models import load_model, save_model
from tests.fixtures.series import SHOPS, inputs_and_target, shops

SETTINGS = {"kernel": "laplace", "n_centers": 16, "validation_fraction": 0}


def records(X):
    """Rows as a user of pandas gets them, with NaN for a missing value."""
    if "day" in X:
        X = X.assign(day=X["day"].dt.strftime("%Y-%m-%dT%H:%M:%S%z"))
    return X.to_dict("records")


def post(client, rows, **fields):
    return client.post("/predict", content=json.dumps({"rows": rows, **fields}))


def answers(client, rows, **fields):
    reply = post(client, rows, **fields)
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"]


@pytest.mark.parametrize("task", ESTIMATORS)
def test_every_family_answers_as_predict_does(task, sales, serve):
    X, y = sales
    y = np.where(y > 1.3, "high", "low") if task == "cost" else y
    model = ESTIMATORS[task](**SETTINGS).fit(X, y)
    client, levels = serve(model), [0.4, 0.1, 0.4, 0.25]
    expected = model.predict(X, levels)
    assert len(np.unique(expected)) > 1
    assert answers(client, records(X), levels=levels) == expected.tolist()
    assert answers(client, records(X)) == model.predict(X)[:, None].tolist()
    for k in range(6):
        one = X[k : k + 1]
        assert answers(client, records(one), levels=levels) == model.predict(one, levels).tolist()


def test_a_model_of_an_array_takes_column_numbers(sales, serve):
    X, y = sales[0][["price", "promo"]].to_numpy(float), sales[1]
    model = InfiniteQuantileRegressor(**SETTINGS).fit(X, y)
    client, expected = serve(model), model.predict(X, [0.2]).tolist()
    assert answers(client, records(pd.DataFrame(X)[[1, 0]]), levels=0.2) == expected
    assert answers(client, [{"0": None, "1": bool(X[3, 1])}], levels=0.2) == expected[3:4]
    for bad in (float("inf"), 10**400, "cheap", [1]):
        reply = post(client, [{"0": 1, "1": 1}, {"0": 1, "1": bad}]).json()
        assert (reply["row"], reply["column"]) == (1, "1")


def test_the_reply_names_its_columns_and_carries_notices(client, row):
    reply = post(client, [row | {"store": "new"}], levels=[0.0001, 0.9]).json()
    assert list(reply) == ["version", "columns", "predictions", "notices"]
    assert (reply["version"], reply["columns"]) == (None, ["q0.0001", "q0.9"])
    extrapolated, unseen = reply["notices"]
    assert "extrapolated" in extrapolated
    assert "'store'" in unseen
    assert "'new'" in unseen


def test_other_spellings_of_a_row_get_its_answer(client, row):
    row |= {"store": "7"}
    changes = [{"price": " 0.5"}, {"store": 7}, {"store": 7.0}, {"promo": 1}, {"extra": [1]}]
    rows = [row | change for change in changes]
    rows.append({f" {name.upper()}": value for name, value in reversed(row.items())})
    expected = answers(client, [row])
    assert answers(client, rows) == expected * len(rows)
    for change in ({"day": "2024-04-02T08:00:00Z"}, {"day": "2024-04-02 10:00"}, {"promo": "yes"}):
        assert answers(client, [row | change]) == expected
    assert answers(client, [row], levels=["0.5"]) == expected
    for encoding in ("utf-8-sig", "utf-16"):
        body = json.dumps({"rows": [row]}).encode(encoding)
        assert client.post("/predict", content=body).json()["predictions"] == expected


def test_the_models_words_for_missing_apply(stored, client, row, serve, tmp_path):
    model = load_model(stored)
    save_model(replace(model, summary=model.summary | {"missing": ["-999", "A"]}), tmp_path / "m")
    expected = answers(client, [row | {"price": None, "store": None}])
    with_words = serve(Follower(str(tmp_path / "m")))
    assert answers(with_words, [row | {"price": -999}]) == expected
    assert answers(with_words, [row | {"price": -999.0}, row | {"price": "-999"}]) == expected * 2


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("price", "cheap", "must hold numbers, not 'cheap'"),
        ("price", "1,5", "must hold numbers"),
        ("price", float("inf"), "infinite"),
        ("price", 10**400, "infinite"),
        ("price", {"net": 1}, "one value"),
        ("store", ["A"], "one value"),
        ("store", "\ud800", "Unicode"),
        ("day", "02/04/2024", "ISO 8601"),
        ("day", 1712044800, "dates or times"),
        ("day", "2024-04-02T08:00:00Z", "as in the rows before"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_value_is_named_by_row_and_column(client, row, column, value, words):
    rows = [row] * 137 + [row | {column: value}, row, row | {"price": "also bad"}]
    reply = post(client, rows)
    assert (reply.status_code, reply.json()["row"], reply.json()["column"]) == (422, 137, column)
    assert reply.json()["error"].startswith(f"row 137: column '{column}'")
    assert words in reply.json()["error"]


def test_a_row_must_have_every_column_once(client, row):
    lacking = {name: value for name, value in row.items() if name != "store"}
    cases = [(lacking, "store"), (lacking | {"Store": "A", "STORE": "é"}, None), ([1, 2], None)]
    for bad, column in cases:
        reply = post(client, [row, bad])
        assert (reply.status_code, reply.json()["row"], reply.json()["column"]) == (422, 1, column)
        assert "store" in reply.json()["error"]


def test_a_new_category_is_refused_if_the_model_says_so(quantiles, row, serve):
    client = serve(deepcopy(quantiles).set_params(unseen="error"))
    reply = post(client, [row, row, row | {"store": "new"}])
    assert (reply.status_code, reply.json()["row"], reply.json()["column"]) == (422, 2, "store")


EMPTY = b'{"price": null, "store": null, "promo": null, "day": null}'


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "not JSON"),
        (b"price,store\n1,A", 400, "line 1 column 1"),
        (b'{"rows": [{"store": "\xe9"}]}', 400, "utf-8"),
        (b"[" * 100_000, 400, "not JSON"),
        (b"[{}]", 422, "the body: "),
        (b'{"rows": {}}', 422, "rows: "),
        (b'{"rows": []}', 422, "rows: List should have at least 1"),
        (b'{"rows": [{}], "level": 0.9}', 422, "level: Extra"),
        (b'{"rows": [{}], "levels": []}', 422, "levels: "),
        (b'{"rows": [{}], "levels": [true]}', 422, "levels: "),
        (b'{"rows": [{}], "levels": [[0.5]]}', 422, "levels: "),
        (b'{"rows": [%s], "levels": [90]}' % EMPTY, 422, "level 90 is out of range"),
        (b'{"rows": [%s], "levels": [NaN]}' % EMPTY, 422, "out of range"),
        (b'{"rows": [%s], "levels": [1%s]}' % (EMPTY, b"0" * 400), 422, "out of range"),
        (b'{"rows": [{}], "levels": "0.1,0.9"}', 422, "levels: "),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_body_is_told_why(client, body, status, words):
    reply = client.post("/predict", content=body)
    assert reply.status_code == status
    assert words in reply.json()["error"]


@pytest.mark.parametrize(
    ("rows", "levels", "words"),
    [(10_001, 1, "10,000 rows"), (1, 1_001, "1,000 levels"), (1_001, 1_000, "1,000,000 answers")],
)
def test_limits_are_checked_before_any_row(client, rows, levels, words):
    reply = post(client, [{}] * rows, levels=[0.5] * levels)
    assert reply.status_code == 413
    assert words in reply.json()["error"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("start", "item", "end", "words"),
    [
        ('{"rows": [', "[]", "]}", "10,000 rows"),
        ('{"rows": [{}], "levels": [', "0", "]}", "1,000 levels"),
        ('{"rows": [{"ignored": [', "{}", "]}]}", "lists and objects"),
        ("[", "[]", "]", "lists and objects"),
    ],
)
def test_far_too_many_items_are_refused_unparsed(
    client, monkeypatch, start, item, end, words, encoding
):
    body = start + ",".join([item] * 600_000) + end
    with monkeypatch.context() as patch:
        patch.setattr(json, "loads", lambda text: 1 / 0)
        reply = client.post("/predict", content=body.encode(encoding))
    assert reply.status_code == 413
    assert words in reply.text


def test_punctuation_in_text_counts_for_no_limit(client, row):
    rows = [row | {"path": "C:\\", "note": '"}]' + "[," * 300_000}, row]
    assert answers(client, rows) == answers(client, [row, row])


def test_a_long_value_is_cut_short_in_notices_and_errors(client, row):
    value = "x" * 1_000_000
    (notice,) = post(client, [row | {"store": value}]).json()["notices"]
    assert notice.startswith("column 'store'")
    assert notice.endswith("read as missing")
    assert len(notice) < 1000
    for reply in (
        post(client, [row | {"price": value}]),
        post(client, [row | {"day": value}]),
        post(client, [row], **{value: 1}),
    ):
        assert reply.status_code == 422
        assert len(reply.text) < 1000


def test_a_request_at_the_limits_is_answered(client, row):
    assert np.shape(answers(client, [row] * 10_000)) == (10_000, 1)
    assert np.shape(answers(client, [row], levels=[0.5] * 1_000)) == (1, 1_000)
    body = json.dumps({"rows": [row]}).ljust(MAX_BYTES)
    assert client.post("/predict", content=body).status_code == 200


def test_too_many_bytes_are_refused_before_the_body_ends(client):
    size = MAX_BYTES + 1
    for header, start in [
        (("Content-Length", size), b""),
        (("Transfer-Encoding", "chunked"), b"%x\r\n%s\r\n" % (size, b" " * size)),
    ]:
        with closing(HTTPConnection("127.0.0.1", client.base_url.port, timeout=60)) as connection:
            connection.putrequest("POST", "/predict")
            connection.putheader(*header)
            connection.endheaders(start)
            reply = connection.getresponse()
            assert reply.status == 413
            assert b"10,000,000 bytes" in reply.read()


def test_a_forecaster_is_served_and_names_the_row_that_is_past_its_horizon(serve, few_examples):
    model = InfiniteForecaster(**SHOPS).fit(*inputs_and_target(shops(days=60)))
    rows = [{"shop": 3, "day": day, "promoted": True} for day in ("2024-03-02", "2024-04-01")]
    client = serve(model)
    answer = client.post("/predict", json={"rows": rows[:1], "levels": [0.9]}).json()
    assert answer["predictions"] == model.predict(rows[:1], [0.9]).tolist()
    refusal = client.post("/predict", json={"rows": rows})
    assert (refusal.status_code, refusal.json()["row"]) == (422, 1)
    assert "past the horizon" in refusal.text
