"""Clients that stall are dropped, hold little memory, and do not spoil a stop."""

import json
import socket
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from itl_dist.serving import connection
from itl_dist.serving.app import create_app
from itl_dist.serving.follower import Follower
from itl_dist.serving.server import http_server, listen
from tests.fixtures.cluster import wait_until

HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


class RunningServer:
    def __init__(self, stored, stack):
        listener = stack.enter_context(listen("127.0.0.1", 0))
        app = create_app(Follower(stored), None, *[stack.enter_context(ThreadPoolExecutor(1))] * 2)
        self.server, self.address, self.stack = http_server(app), listener.getsockname(), stack
        self.connections = self.server.server_state.connections
        self.thread = threading.Thread(target=self.server.run, args=([listener],))
        self.thread.start()
        stack.callback(self.stop)

    def send(self, data):
        client = self.stack.enter_context(socket.create_connection(self.address, timeout=60))
        client.sendall(data)
        return client

    def stop(self):
        self.server.should_exit = True
        self.thread.join(60)
        assert not self.thread.is_alive()


@pytest.fixture
def running(stored):
    with ExitStack() as stack:
        yield RunningServer(stored, stack)


@pytest.fixture
def _quick_checks(monkeypatch):
    monkeypatch.setattr(connection, "STALL_SECONDS", 0.2)


def until_closed(client):
    return b"".join(iter(lambda: client.recv(2**16), b""))


@pytest.mark.usefixtures("_quick_checks")
@pytest.mark.parametrize("sent", [b"", HEAD[:30], HEAD % 100 + b"{", HEALTH + HEAD % 100])
def test_a_stalled_request_is_told_so_and_closed(running, sent):
    head, _, body = until_closed(running.send(sent)).rpartition(b"\r\n\r\n")
    assert b"HTTP/1.1 408" in head
    assert "too slowly" in json.loads(body)["error"]


@pytest.mark.usefixtures("_quick_checks")
@pytest.mark.parametrize("start", [HEAD[:30], HEAD % 10**6, HEAD % 10**9])
def test_a_byte_now_and_then_does_not_keep_a_connection(running, start):
    client, sent = running.send(start), 0
    with suppress(ConnectionError):
        while sent < 3000:
            sent += client.send(b"a")
            time.sleep(0.02)
    assert sent < 3000


@pytest.mark.usefixtures("_quick_checks")
def test_a_client_that_never_reads_its_reply_is_dropped(running, row):
    body = json.dumps({"rows": [row] * 1000, "levels": [0.5] * 1000}).encode()
    client = running.send(HEAD % len(body) + body)
    assert client.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: not running.connections)


def test_a_slow_upload_and_an_idle_connection_are_kept(running, row, monkeypatch):
    monkeypatch.setattr(connection, "STALL_SECONDS", 1.0)
    body = json.dumps({"rows": [row]}).encode()
    idle, slow = running.send(HEALTH), running.send(HEAD % (len(body) + 25 * 10**5) + body)
    assert idle.recv(12) == b"HTTP/1.1 200"
    for _ in range(25):
        slow.sendall(b" " * 10**5)
        time.sleep(0.1)
    assert slow.recv(12) == b"HTTP/1.1 200"
    idle.sendall(HEALTH.replace(b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n"))
    assert until_closed(idle).count(b'"ok"') == 2


def test_unfinished_bodies_are_not_held_in_memory(running):
    unfinished = HEAD % 10**7 + b" " * 9 * 10**6
    tracemalloc.start()
    try:
        for _ in range(10):
            running.send(unfinished)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(unfinished)


def test_a_stop_ends_a_stalled_request_and_logs_nothing(running, monkeypatch, caplog):
    monkeypatch.setattr(connection, "DRAIN_SECONDS", 0.1)
    monkeypatch.setattr(connection, "STALL_SECONDS", 600)
    running.send(HEAD % 100 + b"{")
    wait_until(lambda: running.server.server_state.tasks)
    running.stop()
    assert caplog.text == ""
