"""Some consecutive rows of a source."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from itl_dist.data.rows import Source


@dataclass(frozen=True)
class Span:
    """A `Source` of so many ``rows`` of another, from its row ``first`` on."""

    source: Source
    first: int
    rows: int

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    @property
    def fingerprint(self) -> str:
        return f"{self.source.fingerprint} {self.first} {self.rows}"

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        return self.source.reader(self.first + start, self.first + stop, columns)
