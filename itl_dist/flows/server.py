"""Prefect servers on loopback: the embedded one, or a full one with schedules and pages."""

import atexit
import functools
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
from prefect import get_client
from prefect.settings import get_current_settings

from itl_dist._util.errors import ItlError
from itl_dist._util.signals import block_sigint
from itl_dist._util.watchdog import watchdog

USUAL_PORT = 4200
START_SECONDS = 240


def start_embedded_server() -> None:
    """Start it unless a server is set. It outlives Ctrl-C, to record how the run ended."""
    if not get_current_settings().api.url:
        _check_database({})
    _watch_until_exit()
    block_sigint(lambda: get_client(sync_client=True))


@functools.cache
def _watch_until_exit() -> None:
    stack = ExitStack()
    stack.enter_context(watchdog())
    atexit.register(stack.close)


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
def local_server(port: int = USUAL_PORT, env: Mapping[str, str] | None = None) -> Iterator[str]:
    """The API's URL of a new server, on ``port`` or, if that is 0 or taken, on a free one."""
    _check_database(env or {})
    port = _free_port(port)
    url = f"http://127.0.0.1:{port}/api"
    command = ["-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    settings = {**os.environ, **(env or {}), "PREFECT_API_URL": url}
    with watchdog(), tempfile.TemporaryFile("w+") as log:
        # In a session of its own it outlives Ctrl-C, for long enough to hear of the shutdown.
        server = subprocess.Popen(
            [sys.executable, *command],
            env=settings,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            if not _wait(server, url):
                log.seek(0)
                last = log.read().strip().rpartition("\n")[2]
                raise ItlError(f"Prefect's server did not start; its log ends with: {last}")
            yield url
        finally:
            server.terminate()
            try:
                server.wait(15)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def _free_port(wanted: int) -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", wanted))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _wait(server: subprocess.Popen[bytes], url: str) -> bool:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(f"{url}/health").is_success:
                    return True
            time.sleep(0.25)
    return False
