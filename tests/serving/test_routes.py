"""Each route gives what its method gives, within limits of its own."""

import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import openapi_spec_validator
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import itl_dist
from itl_dist.estimators import ESTIMATORS
from itl_dist.estimators.answers import answer_methods
from itl_dist.serving import follower as following
from itl_dist.serving.follower import Follower
from itl_dist.serving.served import ServedModel
from itl_dist.storage.models import load_model
from itl_dist.storage.registry.layout import Version
from itl_dist.storage.registry.versions import Registry
from tests.fixtures.forms import classes, durations, targets
from tests.fixtures.series import SHOPS, inputs_and_target, shops

pytestmark = pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")

SMALL = {"kernel": "laplace", "n_centers": 16}
X, Y = targets(300)
ROWS = X[:4].to_dict("records")
OF_ALL = [("predict", {}), ("predict_raw", {}), ("explain", {}), ("explain", {"background": ROWS})]
OF_QUANTILES = [
    ("predict", {"levels": [0.1, 0.9]}),
    ("predict_raw", {"levels": [0.3], "derivative": True}),
    ("predict_interval", {"coverage": 0.8}),
    ("predict_mean", {}),
    ("cdf", {"y": 1.5}),
    ("sample", {"n_samples": 3, "random_state": 7}),
    ("expected_shortfall", {"level": [0.1, 0.2], "tail": "lower"}),
    ("explain", {"level": "mean"}),
]
OF_ONE_TARGET = [("crps", {"y": [1, 2, None, 4]}), ("cdf", {"y": [[1, 2]] * 4})]
OF_CLASSES = [("predict_proba", {}), ("decision_function", {}), ("predict_set", {"coverage": 0.7})]
LEVELS = {"levels": [0.1, 0.5]}
CASES = {
    "quantile": ("quantile", SMALL, X, Y["heat"], OF_QUANTILES + OF_ONE_TARGET),
    "huber": ("quantile", SMALL | {"huber": True}, X, Y["heat"], []),
    "censored": (
        "quantile",
        SMALL | {"censored_column": "open"},
        *durations(300)[:2],
        OF_QUANTILES + OF_ONE_TARGET,
    ),
    "several": ("quantile", SMALL, X, Y, [*OF_QUANTILES, ("crps", {"y": [[1, 50, 0]] * 4})]),
    "expectile": ("expectile", SMALL, X, Y["heat"], []),
    "binary": ("cost", SMALL, X, Y["heat"] > 0, [*OF_CLASSES, ("predict", {"cost_ratio": [1, 9]})]),
    "classes": (
        "cost",
        SMALL,
        *classes(300)[:2],
        [*OF_CLASSES, ("predict", {"cost_matrix": np.tri(4).tolist()})],
    ),
    "level-set": (
        "level-set",
        SMALL,
        X,
        None,
        [("score_samples", {}), ("decision_function", {}), ("threshold", LEVELS)],
    ),
    "lasso": ("lasso", {}, X, Y["heat"], [("coefficients", LEVELS), ("intercepts", LEVELS)]),
}


def reply_of(client, method, **body):
    reply = client.post(f"/{method}", json=body)
    assert reply.status_code == 200, reply.text
    return reply.json()


def listed(client):
    document = client.get("/openapi.json").json()
    methods = client.get("/model").json()["methods"]
    assert {path[1:] for path, it in document["paths"].items() if "post" in it} == set(methods)
    return set(methods)


@pytest.mark.parametrize("case", CASES)
def test_each_route_equals_its_method_and_no_other_is_listed(case, serve):
    task, settings, inputs, y, calls = CASES[case]
    model = ESTIMATORS[task](**settings).fit(inputs, y)
    client, calls = serve(model), OF_ALL + calls
    assert listed(client) == {method for method, _ in calls}
    for method, arguments in calls:
        takes_rows = "X" in inspect.signature(getattr(model, method)).parameters
        expected = getattr(model, method)(*[ROWS] * takes_rows, **arguments)
        reply = reply_of(client, method, **arguments, **({"rows": ROWS} if takes_rows else {}))
        found = pd.DataFrame(reply["predictions"], columns=reply["columns"])
        assert found.columns.is_unique
        assert len(found) == 4 or not takes_rows
        assert_array_equal(found.to_numpy().ravel(), np.ravel(expected), f"{method} {arguments}")
    missing = client.post("/predict_total", json={"rows": ROWS})
    assert (missing.status_code, "/explain" in missing.text) == (404, True)


def test_every_other_public_method_learns_scores_or_stores():
    others = {"fit", "save", "calibrate", "score", "column_importance", "rate_table", "for_target"}
    others |= {"update", "evaluate", "fit_predict"}
    for kind in (*ESTIMATORS.values(), itl_dist.InfiniteForecaster):
        own = inspect.getmembers(kind, inspect.isfunction)
        public = {name for name, it in own if name[0] != "_" and "itl_dist" in it.__module__}
        assert public - others - {it for it in public if "request" in it} == set(
            answer_methods(kind)
        )


def test_a_forecasters_routes_equal_its_methods(serve, few_examples):
    past = shops(days=60).assign(region=lambda rows: np.where(rows["shop"] < 5, "east", "west"))
    model = itl_dist.InfiniteForecaster(**SHOPS).fit(*inputs_and_target(past))
    client, future = serve(model), model.future().assign(promoted=True)
    rows = future.assign(day=future["day"].astype(str), aisle=future["shop"] % 2).to_dict("records")
    assert client.get("/model").json()["task"] == "forecast"
    assert listed(client) == set(answer_methods(type(model)))
    openapi_spec_validator.validate(client.get("/openapi.json").json())
    for method, arguments in [
        ("predict", LEVELS),
        ("predict_mean", {}),
        ("sample", {"n_samples": 2, "random_state": 1}),
        ("explain", {"level": "mean"}),
        ("predict_total", {}),
        ("predict_total", {"by": "region", "levels": [0.9, "mean"]}),
        ("predict_total", {"by": ["shop", "aisle"], "n_samples": 50}),
    ]:
        expected = getattr(model, method)(rows, **arguments)
        reply = reply_of(client, method, rows=rows, **arguments)
        assert_array_equal(np.ravel(reply["predictions"]), np.ravel(expected))
        if method == "predict_total":
            assert reply["index"] == [
                list(it) if isinstance(it, tuple) else it for it in expected.index
            ]
    plan = [{"shop": 3, "lead_time": 5, "service_level": 0.9, "note": "=1"}]
    reply, expected = (
        reply_of(client, "predict_lead_time", plan=plan, rows=rows),
        model.predict_lead_time(plan, rows),
    )
    assert (reply["columns"], reply["predictions"]) == (
        list(expected),
        expected.to_numpy().tolist(),
    )
    assert len(reply_of(client, "future")["predictions"]) == len(future)
    refusal = client.post("/predict_total", json={"rows": rows * 3, "n_samples": 100_000})
    assert (refusal.status_code, "20,000,000 scenarios" in refusal.text) == (413, True)
    refusal = client.post(
        "/predict_total", json={"rows": [rows[0], rows[1] | {"day": "2031-01-01"}]}
    )
    assert (refusal.status_code, refusal.json()["row"]) == (422, 1)


@pytest.mark.parametrize(
    ("method", "rows", "arguments", "status", "words"),
    [
        ("explain", 10_000, {}, 413, "50,000 explanations"),
        ("explain", 1, {"n_permutations": 3}, 422, "an even number"),
        ("explain", 1, {"level": "median"}, 422, "a level must be"),
        ("explain", 1, {"background": [{}]}, 422, "background: row 0"),
        ("expected_shortfall", 1000, {"level": [0.9] * 101}, 413, "100,000 integrals"),
        ("sample", 1000, {"n_samples": 1001}, 413, "1,000,000 answers"),
        ("sample", 1, {"n_samples": 10**12}, 422, "n_samples"),
        ("cdf", 2, {}, 422, "y: Field required"),
        ("cdf", 2, {"y": [1, 2, 3]}, 422, "X has 2 rows, but 3"),
        ("cdf", 2, {"y": [[1], [2, 3]]}, 422, "of one length"),
        ("predict_interval", 1, {"coverage": 90}, 422, "strictly between"),
        ("predict_mean", 1, {"levels": [0.5]}, 422, "The body's keys are: rows"),
    ],
)
def test_a_bad_or_large_request_is_told_why(client, row, method, rows, arguments, status, words):
    reply = client.post(f"/{method}", json={"rows": [row] * rows, **arguments})
    assert reply.status_code == status
    assert words in reply.json()["error"]


def test_every_route_needs_the_token_and_names_a_bad_row(stored, serve, row):
    client, token = serve(Follower(stored), "secret"), {"Authorization": "Bearer secret"}
    for method in client.get("/model", headers=token).json()["methods"]:
        needed = {"cdf": {"y": 1}, "crps": {"y": 1}, "expected_shortfall": {"level": 0.9}}
        body = {"rows": [row, row | {"price": "cheap"}], **needed.get(method, {})}
        assert client.post(f"/{method}", json=body).status_code == 401
        reply = client.post(f"/{method}", json=body, headers=token).json()
        assert (reply["row"], reply["column"]) == (1, "price")


def test_costly_requests_block_neither_health_nor_small_ones(stored, serve, row, monkeypatch):
    started, release, answer = threading.Event(), threading.Event(), ServedModel.answer

    def stalling(self, call):
        if len(call.arguments["rows"]) == 100:
            started.set()
            assert release.wait(60)
            call = replace(call, arguments=call.arguments | {"rows": [row]})
        return answer(self, call)

    monkeypatch.setattr(ServedModel, "answer", stalling)
    client = serve(Follower(stored))
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(reply_of, client, "explain", rows=[row] * 100) for _ in range(4)]
        try:
            assert started.wait(60)
            assert client.get("/health").status_code == 200
            for method, count in [("explain", 1), ("predict_mean", 1), ("predict", 500)]:
                assert len(reply_of(client, method, rows=[row] * count)["predictions"]) == count
            assert not any(request.done() for request in waiting)
        finally:
            release.set()
        assert all(request.result()["predictions"] for request in waiting)


def test_twenty_clients_on_mixed_routes_lose_nothing_to_a_promotion(
    stored, serve, row, tmp_path, monkeypatch
):
    monkeypatch.setattr(following, "POLL_SECONDS", 0.02)
    registry, model = Registry.at(tmp_path / "registry"), load_model(stored)
    registry.create()
    halved = replace(
        model, kernel=replace(model.kernel, coefficients=model.kernel.coefficients / 2)
    )
    for parent, version in [(None, model), (1, halved)]:
        registry.write(version, Version(created=datetime.now(UTC), parent=parent), {})
    registry.commit(1)
    follower, methods = (
        Follower(registry.location),
        ["predict", "predict_mean", "predict_interval", "explain"],
    )
    client, replies, deadline = serve(follower), [], time.monotonic() + 120

    def ask(method):
        while time.monotonic() < deadline:
            replies.append((method, reply := reply_of(client, method, rows=[row])))
            if reply["version"] == 2:
                return

    with follower.following(), ThreadPoolExecutor(20) as pool:
        askers = [pool.submit(ask, method) for method in methods * 5]
        while len({method for method, _ in replies[:]}) < 4 and not askers[0].done():
            time.sleep(0.01)
        registry.commit(2)
        for asker in askers:
            asker.result()
    versions = {number: itl_dist.load(registry.path(number)) for number in (1, 2)}
    expected = {
        (it, k): np.ravel(getattr(versions[k], it)([row])) for it in methods for k in versions
    }
    assert {(method, reply["version"]) for method, reply in replies} == set(expected)
    for method, reply in replies:
        assert_array_equal(reply["predictions"][0], expected[method, reply["version"]])
