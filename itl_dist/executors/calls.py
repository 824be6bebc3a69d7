"""Calls to a worker over Dask's own connections, which need no task and open no port."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from distributed.core import clean_exception
from distributed.protocol import pickle, to_serialize

from itl_dist._util.records import Array

Send = Callable[[str, dict[str, Any]], Awaitable[Any]]
"""Delivers a message to the worker at an address, and returns its reply."""


class Interrupted(Exception):
    """Work must start again: these workers were lost, or with none, the blocks were reassigned."""

    def __init__(self, addresses: Iterable[str] = ()) -> None:
        self.addresses = set(addresses)


class Link(NamedTuple):
    """A worker's address, and the name of the handler that answers for its blocks."""

    address: str
    handler: str


@dataclass(frozen=True)
class Boxed:
    """A value that Dask pickles whole, where it would take a list or a dictionary apart."""

    value: Any


def packed(value: Any) -> Array:
    """A pickle that workers can pass on without loading or copying it."""
    return np.frombuffer(pickle.dumps(value), np.uint8)


def unpacked(pickled: Array) -> Any:
    """The inverse of `packed`."""
    return pickle.loads(pickled.data)


def sender(pool: Any) -> Send:
    """Send straight to a worker, through the connection pool of a client or of another worker."""

    async def send(address: str, message: dict[str, Any]) -> Any:
        return await getattr(pool(address), message["op"])(request=message["request"])

    return send


async def call(send: Send, link: Link, method: str, *arguments: Any) -> Any:
    """The result of a method of a worker's `Share`, or its error."""
    message = {"op": link.handler, "request": to_serialize(Boxed((method, arguments)))}
    try:
        reply = await send(link.address, message)
    except OSError:
        reply = None
    if reply is None:  # Dask also answers None for a handler that it does not have.
        raise Interrupted([link.address])
    if "exception" in reply:
        _, error, traceback = clean_exception(**reply)
        assert error is not None
        raise error.with_traceback(traceback)
    return reply["result"].value
