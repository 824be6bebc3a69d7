"""Close the connections of clients that stall. uvicorn times out only those that are idle."""

from contextlib import suppress
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_SECONDS = 10.0
LEAST_BYTES = 50_000
"""A client must finish what it is sending or receiving in `STALL_SECONDS`, or move this much."""
DRAIN_SECONDS = 15.0
"""The time that open requests get after a signal to stop. The command itself ends after 20."""

_TIMED_OUT = b'{"error":"the request arrived too slowly","row":null,"column":null}'


class TimedConnection(H11Protocol):
    """An HTTP connection that checks its client's progress at fixed intervals.

    Requests pay nothing for the checks, and a stall is found after one or two intervals.
    """

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._received = 0
        self._check_progress(None, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def shutdown(self) -> None:
        # A request then ends as if its client had left. uvicorn's deadline would log a traceback.
        self.loop.call_later(DRAIN_SECONDS, self.transport.abort)
        super().shutdown()

    def _check_progress(self, awaited_before: object, moved_before: int) -> None:
        awaited, moved = self._awaited(), self._received - self.transport.get_write_buffer_size()
        if awaited and awaited == awaited_before and abs(moved - moved_before) < LEAST_BYTES:
            self._time_out()
        else:
            self._next_check = self.loop.call_later(
                STALL_SECONDS, self._check_progress, awaited, moved
            )

    def _awaited(self) -> tuple[str, object] | None:
        """What the client has yet to transfer, and for which request, if the server is waiting."""
        if self.transport.get_write_buffer_size():
            return "reply", self.cycle
        idle = self.timeout_keep_alive_task is not None
        if not idle and self.conn.their_state in (h11.IDLE, h11.SEND_BODY):
            return "request", self.cycle
        return None

    def _time_out(self) -> None:
        headers = {
            "content-type": "application/json",
            "content-length": str(len(_TIMED_OUT)),
            "connection": "close",
        }
        with suppress(h11.LocalProtocolError):  # A reply has been started already.
            reply = h11.Response(status_code=408, headers=[*headers.items()])
            self.transport.write(self.conn.send(reply) + _TIMED_OUT)
        self.transport.abort()
