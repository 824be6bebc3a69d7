"""The body of a request, and the limits on its size."""

import json
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from itl_dist._util.errors import InputError
from itl_dist.serving.arguments import MAX_LEVELS, MAX_ROWS

MAX_BYTES = 10_000_000
MAX_CONTAINERS = 500_000
"""JSON lists and objects, wherever they are. They are by far the slowest values to parse."""

_UNSCANNED_BYTES = 100_000
"""A smaller body parses in milliseconds, whatever it holds."""
_NOT_STRUCTURAL = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


class RequestError(InputError):
    """A request that cannot be answered: its HTTP status, and the row and column at fault."""

    def __init__(
        self, message: str, status: int = 422, row: int | None = None, column: str | None = None
    ) -> None:
        super().__init__(message if row is None else f"row {row}: {message}")
        self.status, self.row, self.column = status, row, column


def parse_request(body: bytes, kind: type[BaseModel]) -> dict[str, Any]:
    """The arguments in a body of this kind, checked as far as that takes no model."""
    try:
        text = body.decode(json.detect_encoding(body))
        if len(body) > _UNSCANNED_BYTES:
            _check_structure(text)
        request = kind.model_validate(json.loads(text))
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else "the body"
        if first["type"] == "too_long":
            raise too_large(first["ctx"]["max_length"], str(key)) from None
        keys = ", ".join(kind.model_fields) or "none"
        raise RequestError(f"{key}: {first['msg']}. The body's keys are: {keys}") from None
    except RequestError:
        raise
    except (ValueError, RecursionError) as error:
        raise RequestError(f"the body is not JSON: {error}", 400) from None
    return dict(request)


def too_large(limit: int, what: str) -> RequestError:
    """The error for a request that is over a limit."""
    return RequestError(f"a request may have at most {limit:,} {what}: split it", 413)


def _check_structure(text: str) -> None:
    """Refuse far too many rows, lists or objects by counting punctuation, without parsing."""
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURAL), np.uint8)
    marks = marks[~np.logical_xor.accumulate(marks == ord('"'))]  # Those outside strings.
    steps = _DEPTH_STEPS[marks]
    # The commas between rows, and between levels, lie at depth 2. So do those of a plan, or of y.
    outer_commas = (marks == ord(",")) & (np.cumsum(steps, dtype=np.int32) <= 2)
    if text.lstrip().startswith("{") and np.count_nonzero(outer_commas) > 2 * MAX_ROWS + MAX_LEVELS:
        raise too_large(MAX_ROWS, f"rows and {MAX_LEVELS:,} levels")
    if np.count_nonzero(steps > 0) > MAX_CONTAINERS:
        raise too_large(MAX_CONTAINERS, "JSON lists and objects")
