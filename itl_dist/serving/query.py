"""The body of a request for predictions, and the limits on its size."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from itl_dist._util.errors import InputError
from itl_dist.data.columns import listing

MAX_BYTES = 10_000_000
MAX_ROWS = 10_000
MAX_LEVELS = 1_000
MAX_ANSWERS = 1_000_000
"""Rows times levels."""

_EXAMPLE = '{"rows": [{"price": 2.5}], "levels": [0.1, 0.9]}'


class RequestError(InputError):
    """A request that cannot be answered: its HTTP status, and the row and column at fault."""

    def __init__(
        self, message: str, status: int = 422, row: int | None = None, column: str | None = None
    ) -> None:
        super().__init__(message if row is None else f"row {row}: {message}")
        self.status, self.row, self.column = status, row, column


@dataclass(frozen=True)
class Query:
    """Rows as JSON gave them, and the levels to answer. None means the model's default."""

    rows: list[Any]
    levels: tuple[float, ...] | None

    @classmethod
    def parse(cls, body: bytes) -> "Query":
        """Check all that does not depend on the model."""
        try:
            fields = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise RequestError(f"the body is not JSON: {error}", 400) from None
        if not isinstance(fields, dict) or not isinstance(rows := fields.get("rows"), list):
            raise RequestError(f'the body must be an object with a list of "rows": {_EXAMPLE}')
        if unknown := [repr(key) for key in fields if key not in ("rows", "levels")]:
            raise RequestError(f'the body takes "rows" and "levels", not {listing(unknown)}')
        if not rows:
            raise RequestError('"rows" is empty')
        check_limit(len(rows), MAX_ROWS, "rows")
        if fields.get("levels") is None:
            return cls(rows, None)
        levels = _levels(fields["levels"])
        check_limit(len(rows) * len(levels), MAX_ANSWERS, "answers (rows times levels)")
        return cls(rows, levels)


def check_limit(count: int, limit: int, what: str) -> None:
    """Refuse a request that is too large."""
    if count > limit:
        raise RequestError(f"a request may have at most {limit:,} {what}: split it", 413)


def _levels(given: Any) -> tuple[float, ...]:
    levels = given if isinstance(given, list) else [given]
    check_limit(len(levels), MAX_LEVELS, "levels")
    if levels and all(type(level) in (int, float, str) for level in levels):
        with suppress(ValueError, OverflowError):
            return tuple(map(float, levels))
    raise RequestError('"levels" must be a list of numbers, as in [0.1, 0.9]')
