"""The command, the token, and the routes that describe the server. All sockets are on loopback."""

import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import httpx
import jsonschema
import numpy as np
import openapi_spec_validator
import pytest
import typer
import yaml
from prometheus_client.parser import text_string_to_metric_families

from itl_dist._util.errors import InputError
from itl_dist.cli import serve as command
from itl_dist.serving import server
from itl_dist.serving.access import TOKEN_VARIABLE, token_for
from itl_dist.serving.follower import Follower
from itl_dist.serving.served import ServedModel
from tests.fixtures.processes import running

ROOT = Path(__file__).parents[2]
COMMAND = """
import atexit, sys
from itl_dist.cli.main import main
atexit.register(lambda: print(sorted({"prefect", "distributed"} & set(sys.modules))))
main()
"""


@pytest.fixture(autouse=True)
def _no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


def test_the_command_serves_until_stopped_without_prefect_or_distributed(stored, row, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "secret\n")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with running(sys.executable, "-c", COMMAND, "serve", stored, "--port=0", **pipes) as process:
        line = process.stderr.readline()
        url = re.search(r"Serving the model at (http://127\.0\.0\.1:\d+)", line)
        assert url, line + process.stderr.read()
        with httpx.Client(base_url=url[1], trust_env=False, timeout=60) as client:
            assert client.post("/predict", json={"rows": [row]}).status_code == 401
            client.headers["Authorization"] = "Bearer secret"
            assert client.post("/predict", json={"rows": [row]}).json()["columns"] == ["q0.5"]
            process.terminate()
            assert process.communicate(timeout=60) == ("[]\n", "")
        assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_any_address_but_loopback_needs_a_token(host, stored, monkeypatch):
    monkeypatch.setattr(server, "listen", lambda *address: pytest.fail("it would have listened"))
    for blank in ("", " "):
        monkeypatch.setenv(TOKEN_VARIABLE, blank)
        with pytest.raises(InputError, match=TOKEN_VARIABLE):
            server.serve(stored, host, 0)
    monkeypatch.setenv(TOKEN_VARIABLE, "secret")
    assert token_for(host) == "secret"


def test_loopback_needs_no_token():
    assert [token_for(host) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3


def test_a_token_that_no_header_can_carry_is_refused(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "two\nlines")
    with pytest.raises(InputError, match="printable"):
        token_for("127.0.0.1")


def test_a_token_guards_every_route_but_health(stored, serve):
    client = serve(Follower(stored), "secret")
    assert client.get("/health").status_code == 200
    for route in ("POST /predict", "GET /model", "GET /metrics", "GET /openapi.json"):
        for wrong in (b"", b"Bearer", b"Bearer secre", b"Basic secret", b"Bearer s\xe9cret"):
            reply = client.request(*route.split(), headers={"Authorization": wrong})
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    headers = {"Authorization": "bearer secret", "Host": "models.example"}
    paths = client.get("/openapi.json", headers=headers).json()["paths"]
    assert paths["/predict"]["post"]["security"] == [{"token": []}]
    assert "security" not in paths["/health"]["get"]


def test_without_a_token_the_host_header_must_be_loopback(client):
    hosts = {"localhost:8000": 200, "[::1]:8000": 200, "models.example": 403, "[": 403}
    assert {
        host: client.get("/model", headers={"Host": host}).status_code for host in hosts
    } == hosts


def test_without_a_token_no_other_sites_page_is_answered(client, row):
    origins = {"http://localhost:3000": 200, "https://site.example": 403, "null": 403}
    for origin, status in origins.items():
        reply = client.post("/predict", json={"rows": [row]}, headers={"Origin": origin})
        assert reply.status_code == status


def test_a_port_in_use_is_named(client):
    with pytest.raises(InputError, match=rf"port {client.base_url.port} .*already in use$"):
        server.listen("127.0.0.1", client.base_url.port)


def test_the_schema_is_valid_and_describes_requests_and_replies(client, row):
    document = client.get("/openapi.json").json()
    openapi_spec_validator.validate(document)

    def is_valid(name, value):
        schema = document | {"$ref": f"#/components/schemas/{name}"}
        return jsonschema.Draft202012Validator(schema).is_valid(value)

    good = {"rows": [row, dict.fromkeys(row)], "levels": [0.1]}
    assert is_valid("PredictRequest", good)
    assert is_valid("Answers", client.post("/predict", json=good).json())
    for bad in ({"rows": [row | {"price": "cheap"}]}, {"rows": [{"price": 1}]}):
        assert not is_valid("PredictRequest", bad)
        assert is_valid("Error", client.post("/predict", json=bad).json())
    assert is_valid("Health", client.get("/health").json())
    assert is_valid("ModelDescription", model := client.get("/model").json())
    kinds = {"price": "number", "store": "category", "promo": "number", "day": "timestamp"}
    assert {column["name"]: column["kind"] for column in model["inputs"]} == kinds
    assert set(model["inputs"][1]["categories"]) == {"A", "é", "7"}


@pytest.mark.parametrize(("count", "rows"), [(500, 1_000_000), (30, 30)])
def test_many_or_rare_categories_are_never_shown(stored, serve, row, count, rows):
    follower = Follower(stored)
    model = follower.current.predictor.model
    emails = np.array([f"p{k}@corp.example" for k in range(count)], object)
    columns = [
        replace(column, categories=emails) if column.name == "store" else column
        for column in model.encoder.columns
    ]
    encoder = replace(model.encoder, columns=tuple(columns))
    model = replace(model, encoder=encoder, summary=model.summary | {"rows": rows})
    follower.current = ServedModel(model, None)
    client = serve(follower)
    assert client.get("/model").json()["inputs"][1] == {"name": "store", "kind": "category"}
    replies = [client.get("/model"), client.get("/openapi.json")]
    for store in ("p1@corp.exampl", ["p"]):
        replies.append(client.post("/predict", json={"rows": [row | {"store": store}]}))
    assert [reply.status_code for reply in replies] == [200, 200, 200, 422]
    assert not any("@corp.example" in reply.text for reply in replies)


def test_metrics_count_requests_and_rows(stored, row, serve, monkeypatch):
    client = serve(Follower(stored))
    for rows in ([row] * 3, [row], [{}]):
        client.post("/predict", json={"rows": rows})
    assert "POST /predict" in client.get("/docs").json()["error"]
    assert client.get("/predict").headers["Allow"] == "POST"
    monkeypatch.setattr(ServedModel, "answer", lambda *arguments: 1 / 0)
    assert "log" in client.post("/predict", json={"rows": [row]}).json()["error"]
    families = list(text_string_to_metric_families(client.get("/metrics").text))
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert {key[1:]: count for key, count in found.items() if key[0] == "itl_requests_total"} == {
        ("/predict", "200"): 2,
        ("/predict", "422"): 1,
        ("/predict", "500"): 1,
        ("other", "404"): 1,
        ("other", "405"): 1,
    }
    assert found["itl_predicted_rows_total",] == 4
    assert found["itl_request_duration_seconds_count", "/predict"] == 4


def test_the_kubernetes_deployment_agrees_with_the_command(client):
    deployment, service = yaml.safe_load_all((ROOT / "cluster/kubernetes/serve.yaml").read_text())
    pod = deployment["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    app = typer.Typer()
    app.command()(command.serve)
    parsed = typer.main.get_command(app).make_context("serve", container["args"][2:]).params
    assert container["ports"] == [{"name": "http", "containerPort": parsed["port"]}]
    assert [variable["name"] for variable in container["env"]] == [TOKEN_VARIABLE]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert client.get(container[probe]["httpGet"]["path"]).status_code == 200
