"""Prefect servers on loopback, with a password: an embedded one, or a full one with schedules."""

import atexit
import functools
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import httpx
from prefect import Flow
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import get_current_settings, temporary_settings

from itl_dist._util.errors import ItlError
from itl_dist._util.watchdog import watchdog

P = ParamSpec("P")
R = TypeVar("R")

USUAL_PORT = 4200
START_SECONDS = 240

ClientSettings = dict[Any, str]
"""The Prefect settings, by name, with which a client reaches a server."""


class GuardedFlow(Flow[P, R]):
    """A flow that starts the embedded server if none is set. Prefect's would have no password."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with temporary_settings({} if get_current_settings().api.url else _embedded_server()):
            return super().__call__(*args, **kwargs)


def guarded_flow(name: str) -> Callable[[Callable[P, R]], GuardedFlow[P, R]]:
    """A decorator that makes a `GuardedFlow` of a function."""
    return lambda function: GuardedFlow(function, name=name, persist_result=False)


@functools.cache
def _embedded_server() -> ClientSettings:
    """A server with no pages or schedules, which lasts until this process exits."""
    env = get_current_settings().to_environment_variables(exclude_unset=True)
    env["PREFECT_SERVER_UI_ENABLED"] = "false"
    stack = ExitStack()
    client = stack.enter_context(local_server(0, secrets.token_urlsafe(), env, "embedded"))
    # Logs and events that are still queued are sent before the server stops.
    stack.callback(APILogWorker.drain_all)
    stack.callback(EventsWorker.drain_all)
    atexit.register(stack.close)
    return client


def stored_password() -> tuple[str, str]:
    """The password of the full server, and where its owner finds it. A restart keeps it."""
    settings = get_current_settings()
    if chosen := settings.server.api.auth_string:
        return chosen.get_secret_value(), "PREFECT_SERVER_API_AUTH_STRING"
    _check_database({})
    path = settings.home / "itl-password"
    with suppress(FileNotFoundError):
        # A password that other users could read is replaced.
        if not path.stat().st_mode & 0o077 and (password := path.read_text().strip()):
            return password, str(path)
    password = f"itl:{secrets.token_urlsafe()}"
    with tempfile.NamedTemporaryFile("w", dir=settings.home, delete=False) as private:
        private.write(password)
    os.replace(private.name, path)
    return password, str(path)


def _check_database(env: Mapping[str, str]) -> None:
    """Refuse a home in which a server cannot keep its database. Prefect would try for minutes."""
    settings = get_current_settings()
    home = Path(env.get("PREFECT_HOME") or settings.home)
    url = settings.server.database.connection_url
    if url is not None and str(settings.home) not in url.get_secret_value():
        return
    try:
        home.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home).close()
        with suppress(FileNotFoundError):
            (home / "prefect.db").open("r+b").close()
    except OSError as error:
        raise ItlError(
            f"Prefect cannot keep its database in {home} ({error.strerror}): set PREFECT_HOME to "
            "a folder that can be written to, or PREFECT_API_URL to a running server"
        ) from None


@contextmanager
def local_server(
    port: int, password: str, env: Mapping[str, str], kind: str = "full"
) -> Iterator[ClientSettings]:
    """A new server, on ``port`` or, if that is 0 or taken, on a free one."""
    _check_database(env)
    port = _free_port(port)
    url = f"http://127.0.0.1:{port}/api"
    client = {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": password}
    # The password travels in the environment, since any user can read a command line.
    settings = {**os.environ, **env, **client, "PREFECT_SERVER_API_AUTH_STRING": password}
    with watchdog(), tempfile.TemporaryFile("w+") as log:
        # In a separate session it outlives Ctrl-C, for long enough to record how a run ended.
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "itl_dist.flows.guard", str(port), kind],
            env=settings,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            if not _wait_until_healthy(server, url):
                log.seek(0)
                last = log.read().strip().rpartition("\n")[2]
                raise ItlError(f"Prefect's server did not start; its log ends with: {last}")
            yield client
        finally:
            server.terminate()
            try:
                server.wait(15)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def _free_port(wanted: int) -> int:
    try:
        probe = socket.create_server(("127.0.0.1", wanted))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        return int(probe.getsockname()[1])


def _wait_until_healthy(server: subprocess.Popen[bytes], url: str) -> bool:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(f"{url}/health").is_success:
                    return True
            time.sleep(0.25)
    return False
