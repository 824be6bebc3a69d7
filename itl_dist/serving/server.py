"""Run the application under uvicorn."""

import logging
import socket
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from starlette.types import ASGIApp

from itl_dist._util.errors import InputError
from itl_dist._util.threads import thread_count
from itl_dist.serving.access import token_for
from itl_dist.serving.app import create_app
from itl_dist.serving.connection import TimedConnection
from itl_dist.serving.follower import Follower

KEEP_ALIVE_SECONDS = 75
"""Longer than load balancers keep an idle connection, so that none reuses one as it closes."""

_log = logging.getLogger(__name__)


def serve(location: str, host: str, port: int) -> None:
    """Answer for the model or registry at a location, until a signal to stop."""
    token = token_for(host)
    follower = Follower(location)
    with (
        listen(host, port) as listener,
        follower.following(),
        ThreadPoolExecutor(max(thread_count(None), 2)) as pool,
        ThreadPoolExecutor(max(thread_count(None) // 2, 1)) as costly,
    ):
        version = follower.current.version
        what = "the model" if version is None else f"version {version}"
        address = f"[{host}]" if ":" in host else host
        _log.info("Serving %s at http://%s:%d", what, address, listener.getsockname()[1])
        http_server(create_app(follower, token, pool, costly)).run([listener])


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 means any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise InputError(f"cannot listen on port {port} of {host}: {reason}") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def http_server(app: ASGIApp) -> uvicorn.Server:
    """A server that logs only failures, since the metrics count the requests."""
    config = uvicorn.Config(
        app,
        http=TimedConnection,
        log_config=None,
        log_level="warning",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    return uvicorn.Server(config)
