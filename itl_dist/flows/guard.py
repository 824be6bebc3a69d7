"""The process of a Prefect server that answers no other site's page, and no other host name.

Prefect checks the password itself. Run as: python -m itl_dist.flows.guard PORT (full | embedded)
"""

import sys

import uvicorn
from prefect.server.api.server import create_app
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose


def local_only(app: ASGIApp, port: int) -> ASGIApp:
    """Refuse requests and WebSockets whose Host, or whose Origin if any, is not this server.

    A browser names the page that asks in Origin. A page that has pointed its site's name at
    127.0.0.1 (DNS rebinding) shows that name in Host.
    """
    hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
    origins = {None, *(f"http://{host}" for host in hosts)}
    refusals: dict[str, ASGIApp] = {
        "http": PlainTextResponse(f"open this server at http://127.0.0.1:{port}", 403),
        "websocket": WebSocketClose(),
    }

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] in refusals:
            headers = Headers(scope=scope)
            if headers.get("host") not in hosts or headers.get("origin") not in origins:
                return await refusals[scope["type"]](scope, receive, send)
        return await app(scope, receive, send)

    return guarded


if __name__ == "__main__":
    port, embedded = int(sys.argv[1]), sys.argv[2] == "embedded"
    app = local_only(create_app(ephemeral=embedded), port)
    uvicorn.run(app, host="127.0.0.1", port=port, lifespan="on", log_level="warning")
