"""The routes, as a Starlette application."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import TypeAdapter
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from itl_dist._util.errors import InputError
from itl_dist._util.text import shortened
from itl_dist.estimators import ESTIMATORS, InfiniteForecaster
from itl_dist.estimators.answers import answer_methods
from itl_dist.serving.access import check_access
from itl_dist.serving.follower import Follower
from itl_dist.serving.limits import Size
from itl_dist.serving.metrics import Metrics
from itl_dist.serving.openapi import openapi
from itl_dist.serving.replies import Error, Health, ModelDescription
from itl_dist.serving.request import MAX_BYTES, RequestError, too_large

Handler = Callable[[Request], Awaitable[Response]]

INLINE_BYTES = 4096
"""A smaller body is answered on the event loop: handing it to a thread would double its time."""
BUFFERED_BYTES = 2**18
"""A larger body waits in a temporary file, so that many at once do not fill the memory."""

_JSON: TypeAdapter[Any] = TypeAdapter(Any)
_log = logging.getLogger(__name__)


def create_app(
    follower: Follower, token: str | None, pool: Executor, costly: Executor
) -> Starlette:
    """The application for the follower's model. Batches run on ``pool``, and long ones apart.

    A later version may be of another family, so every family's methods get a route.
    """
    service = _Service(follower, token, pool, costly, Metrics(follower))
    kinds = *ESTIMATORS.values(), InfiniteForecaster
    methods = sorted({name for kind in kinds for name in answer_methods(kind)})
    routes = [
        *(service.route("POST", f"/{name}", partial(service.answer, name)) for name in methods),
        service.route("GET", "/health", service.health, public=True),
        service.route("GET", "/model", service.model),
        service.route("GET", "/metrics", service.scrape),
        service.route("GET", "/openapi.json", service.schema),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: service.no_route})


@dataclass(frozen=True)
class _Service:
    follower: Follower
    token: str | None
    pool: Executor
    costly: Executor
    metrics: Metrics

    def route(self, method: str, path: str, handler: Handler, public: bool = False) -> Route:
        """A route that checks access, turns errors into replies, and is counted."""

        async def endpoint(request: Request) -> Response:
            start = time.perf_counter()
            try:
                if not public:
                    check_access(request.headers, self.token)
                response = await handler(request)
            except RequestError as error:
                response = _refusal(error)
            except InputError as error:
                response = _refusal(RequestError(str(error)))
            except Exception:
                _log.exception("%s %s failed", method, path)
                response = _refusal(RequestError("the server failed: its log says why", 500))
            self.metrics.record(path, response.status_code, time.perf_counter() - start)
            return response

        return Route(path, endpoint, methods=[method])

    async def answer(self, method: str, request: Request) -> Response:
        """Answer at once, on the pool, or among the costly requests, whichever comes first.

        A request that waits keeps only its body, which is parsed again when its turn comes.
        """
        with SpooledTemporaryFile(BUFFERED_BYTES) as body:
            attempt = partial(self._answer, method, body)
            run = asyncio.get_running_loop().run_in_executor
            small = await _read_body(request, body) <= INLINE_BYTES
            response = attempt(lambda size: size.is_instant) if small else None
            response = response or await run(self.pool, attempt, lambda size: not size.is_costly)
            response = response or await run(self.costly, attempt, lambda size: True)
        assert response is not None
        return response

    async def health(self, request: Request) -> Response:
        # Stale is no failure: a probe that restarted the server would lose the last good model.
        version = self.follower.current.version
        return _reply(Health(status="stale" if self.follower.problem else "ok", version=version))

    async def model(self, request: Request) -> Response:
        return _reply(self._description())

    async def scrape(self, request: Request) -> Response:
        return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def schema(self, request: Request) -> Response:
        build = partial(openapi, self.follower.current, self.token is not None)
        return _reply(await asyncio.get_running_loop().run_in_executor(self.pool, build))

    async def no_route(self, request: Request, error: Any) -> Response:
        routes = "POST /predict and the other methods in GET /model, and GET /health, /metrics"
        routes += " and /openapi.json"
        message = f"{error.detail.lower()}: the routes are {routes}"
        response = _refusal(RequestError(message, error.status_code))
        response.headers.update(error.headers or {})
        self.metrics.record("other", response.status_code, 0)
        return response

    def _description(self) -> ModelDescription:
        return self.follower.current.describe(self.follower.problem)

    def _answer(self, method: str, body: IO[bytes], now: Callable[[Size], bool]) -> Response | None:
        body.seek(0)
        served = self.follower.current
        if not now((call := served.call_of(method, body.read())).size):
            return None
        response = _reply(served.answer(call))
        self.metrics.rows.inc(len(call.arguments.get("rows") or ()))
        return response


async def _read_body(request: Request, body: IO[bytes]) -> int:
    """Write the body and give its size. It is refused once its header or its bytes are too many."""
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large(MAX_BYTES, "bytes")
    size = 0
    try:
        async for chunk in request.stream():
            if (size := size + body.write(chunk)) > MAX_BYTES:
                raise too_large(MAX_BYTES, "bytes")
    except ClientDisconnect:
        raise RequestError("the body was cut short", 400) from None
    return size


def _reply(content: Any, status: int = 200) -> Response:
    # Pydantic writes floats several times faster than the json module, and as exactly.
    return Response(_JSON.dump_json(content), status, media_type="application/json")


def _refusal(error: RequestError) -> Response:
    body = Error(error=shortened(str(error)), row=error.row, column=error.column)
    response = _reply(body, error.status)
    if error.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
