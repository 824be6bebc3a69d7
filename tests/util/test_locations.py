import http.client
import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from itl_dist import ItlError, load
from itl_dist._util.locations import filesystem, redact, refuse_credentials
from itl_dist._util.progress import Monitor
from itl_dist.data.sources.files import open_source
from itl_dist.data.sources.listing import list_files
from itl_dist.data.sources.parquet import ParquetSource
from itl_dist.data.sources.request import Dialect, ReadRequest
from itl_dist.storage.models import load_model
from itl_dist.storage.swap import swap
from tests.fixtures.http import flaky_server
from tests.fixtures.lake import Delta, by_id, rows_of, sales
from tests.fixtures.s3 import forget_connections


def use(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    forget_connections()


def use_port(monkeypatch, port):
    endpoint = f"http://127.0.0.1:{port}"
    use(monkeypatch, AWS_ENDPOINT_URL=endpoint, AWS_ENDPOINT_URL_S3=endpoint)


def open_table(location):
    with open_source(location, Dialect(), ReadRequest(), None, Monitor()):
        pass


def failures(location, estimator):
    """The message of every way in."""
    for action in (open_table, load, estimator.save):
        with pytest.raises(ItlError) as caught:
            action(location)
        assert "\n" not in str(caught.value)
        yield str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "s3://KEY:hunter2@bucket/data",
        "s3://KEY:hun/ter2+hunter2@bucket/data",
        "simplecache::s3://KEY:a@hunter2@bucket/data",
        "https://hunter2@example.invalid/data.parquet",
        "https://example.invalid/data.parquet?X-Amz-Signature=hunter2&b=1",
        "az://container/data?sv=2024&sig=hunter2",
    ],
)
def test_credentials_in_a_url_are_refused_and_not_repeated(url):
    with pytest.raises(ItlError, match="cannot hold credentials") as caught:
        refuse_credentials(url)
    assert "hunter2" not in str(caught.value) + redact(f"cannot read {url} today")


def test_no_way_in_takes_credentials(s3_url, old):
    for message in failures(s3_url.replace("://", "://KEY:hunter2@") + "/m", old):
        assert "cannot hold credentials" in message
        assert "hunter2" not in message


@pytest.mark.parametrize(
    "url",
    [
        "s3://bucket/year=202?/month=1/part-?.parquet",
        "s3://bucket/user=a@b.org/time=12:00/a@b",
        "abfs://container@account.dfs.core.windows.net/data",
        "hdfs://node:8020/a@b",
        "/data/a:b@c?d=e",
    ],
)
def test_other_locations_are_left_alone(url):
    assert refuse_credentials(url) == url


@pytest.mark.parametrize(("protocol", "extra"), [("gs", "gcs"), ("az", "azure"), ("abfs", "azure")])
def test_a_missing_extra_is_named(protocol, extra, monkeypatch):
    for module in ("gcsfs", "adlfs"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ItlError, match=rf"with its extra \[{extra}\]$"):
        filesystem(f"{protocol}://bucket/data")


def test_an_unknown_protocol_is_named():
    with pytest.raises(ItlError, match=r"s4://bucket: .*not known"):
        filesystem("s4://bucket")


def test_a_wrong_bucket(s3_url, old):
    for message in failures(f"{s3_url}-absent/m", old):
        assert message.endswith("-absent' does not exist")


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_key(s3_url, s3_server, old, monkeypatch, variable):
    if not s3_server.checks_keys:
        pytest.skip("moto accepts any key")
    use(monkeypatch, **{variable: "hunter2"})
    for message in failures(f"{s3_url}/m", old):
        assert "access was refused" in message
        assert "hunter2" not in message


def test_a_wrong_endpoint_is_named(s3_url, old, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        use(monkeypatch, AWS_MAX_ATTEMPTS="1")
        use_port(monkeypatch, closed.getsockname()[1])
        for message in failures(f"{s3_url}/m", old):
            assert "cannot reach http://127.0.0.1:" in message


def test_an_endpoint_that_is_no_url(s3_url, old, monkeypatch):
    use(monkeypatch, AWS_ENDPOINT_URL="no url", AWS_ENDPOINT_URL_S3="no url")
    for message in failures(f"{s3_url}/m", old):
        assert message.endswith("(not a URL): check AWS_ENDPOINT_URL")


def test_no_credentials(s3_url, old, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_") and "ENDPOINT" not in name]:
        monkeypatch.delenv(name)
    files = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], str(tmp_path / "no"))
    use(monkeypatch, AWS_EC2_METADATA_DISABLED="true", **files)
    for message in failures(f"{s3_url}/m", old):
        assert "no credentials were found" in message


class Flaky(BaseHTTPRequestHandler):
    """Passes requests on to the S3 server, except for as many as it has ``faults`` in store."""

    def do_GET(self):
        if self.headers.get("Expect"):
            self.handle_expect_100()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        aimed = self.server.aim in self.requestline
        if aimed and self.server.faults and (status := self.server.faults.pop()) is not None:
            return status and self.refuse(status)
        upstream = http.client.HTTPConnection(self.server.upstream)
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        upstream.request(self.command, self.path, body, headers)
        reply = upstream.getresponse()
        self.send_response_only(reply.status)
        for header in reply.getheaders():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply.read())
        return upstream.close()

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def refuse(self, status):
        code = {409: "ConditionalRequestConflict", 500: "InternalError"}.get(status, "Unavailable")
        self.send_response(status)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode())

    def handle_expect_100(self):
        return self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def proxy(s3_url, s3_server, monkeypatch):
    """S3 behind a proxy. Its ``faults`` hit the requests whose first line holds its ``aim``."""
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        server.upstream = s3_server.environment["AWS_ENDPOINT_URL"].removeprefix("http://")
        server.aim, server.faults = "", []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        use_port(monkeypatch, server.server_port)
        yield server
        server.shutdown()


def test_an_outage_during_a_fit_is_waited_out(s3_url, frame, old, proxy):
    old.save(f"{s3_url}/_m")
    fs, path = filesystem(s3_url)
    fs.pipe_file(f"{path}/a.parquet", frame.to_parquet())
    read = ParquetSource.open(list_files(s3_url)).reader(0, 300, ["x"])
    proxy.faults = [500, None, None, 0, None, 503, 0]  # 0 hangs up, and None is no fault.
    assert read()["x"].to_pylist() == frame["x"].tolist()
    assert not proxy.faults
    list_files(s3_url)
    proxy.faults = [503, None, 0, None, 500]
    assert load_model(f"{s3_url}/_m").summary["rows"] == 300
    assert not proxy.faults
    proxy.faults = [503] * 100
    # The last attempt may meet a connection that the proxy has just closed.
    with pytest.raises(ItlError, match=r"a\.parquet: .*(Unavailable|cannot reach)"):
        read()


@pytest.mark.parametrize("faults", [[409], [500] * 3, [409, 500, 409]])
def test_a_conflict_or_an_outage_does_not_stop_the_switch_of_an_index(s3_url, proxy, faults):
    fs, path = filesystem(f"{s3_url}/index")
    for expected in (b"+", b"++"):  # The first creates it, and the second replaces it.
        proxy.aim, proxy.faults = "PUT", list(faults)
        swap(fs, path, lambda old: (old or b"") + b"+")
        assert (fs.cat_file(path), proxy.faults) == (expected, [])


def test_an_outage_does_not_stop_a_listing(s3_url, proxy):
    fs, path = filesystem(s3_url)
    fs.pipe_file(f"{path}/folder/a", b"a")
    for listing in (fs.ls, fs.find):
        proxy.aim, proxy.faults = "list-type", [500] * 3
        assert (listing(f"{path}/folder"), proxy.faults) == ([f"{path}/folder/a"], [])


def test_an_outage_does_not_stop_the_reading_of_a_delta_log(s3_url, proxy):
    Delta(f"{s3_url}/sales").write(sales(0, 3))
    proxy.aim, proxy.faults = ".json", [503, 500, 503]
    assert (rows_of(f"{s3_url}/sales"), proxy.faults) == (by_id(sales(0, 3)), [])


def test_an_outage_of_a_web_server_is_waited_out():
    with flaky_server({"/sales.parquet": sales(0, 3).to_pandas().to_parquet()}) as url:
        assert rows_of(f"{url}/sales.parquet") == by_id(sales(0, 3))
