"""``itl serve``. Imports wait until it runs, so that help is quick."""

import logging
from typing import Annotated

from typer import Option

from itl_dist.cli import options


def serve(
    model: options.ModelPath,
    host: Annotated[
        str,
        Option(metavar="ADDRESS", help="Any but loopback needs a token in ITL_SERVE_TOKEN."),
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Answer requests for predictions over HTTP, until stopped.

    POST /predict takes rows and levels as JSON.
    GET /model lists the columns, and /openapi.json describes the routes.
    A registry's promotions and rollbacks are followed without a restart.

    Example: itl serve models/ --port 8000
    """
    from itl_dist.serving import server

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("itl_dist.serving").setLevel(logging.INFO)
    server.serve(model, host, port)
