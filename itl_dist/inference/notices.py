"""What the user should know about a prediction, as counts that add up over blocks of rows."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import ItlWarning
from itl_dist._util.records import Array
from itl_dist.data.encoder import Encoder
from itl_dist.data.extents import Strays

_MOST_COUNTED = 20


@dataclass(frozen=True)
class Notices:
    """Plain ``texts``, the rows ``dropped`` for having no target, and new categories by column.

    ``counted`` has a number of values under the words that come before and after it.
    """

    texts: tuple[str, ...] = ()
    dropped: int = 0
    unseen: Mapping[str, Counter[str]] = field(default_factory=dict)
    counted: Counter[tuple[str, str]] = field(default_factory=Counter)

    def __add__(self, other: "Notices") -> "Notices":
        unseen = dict(self.unseen)
        for name, counts in other.unseen.items():
            unseen[name] = unseen.get(name, Counter()) + counts
        texts = tuple(dict.fromkeys(self.texts + other.texts))
        return Notices(texts, self.dropped + other.dropped, unseen, self.counted + other.counted)

    def messages(self) -> list[str]:
        """One sentence for each notice."""
        messages = list(self.texts)
        if self.dropped:
            messages.append(f"{self.dropped:,} rows have no target and were dropped")
        for name, counts in self.unseen.items():
            messages.append(
                f"{describe_unseen(name, counts)}: {counts.total():,} rows read as missing"
            )
        counted = [
            f"{start} {count:,} {end.replace('values', 'value', 1) if count == 1 else end}"
            for (start, end), count in self.counted.items()
        ]
        if len(counted) > _MOST_COUNTED:
            rest = len(counted) - _MOST_COUNTED
            counted[_MOST_COUNTED:] = [f"{rest:,} more notices about columns' values are left out"]
        return messages + counted

    def warn(self, stacklevel: int) -> None:
        """Issue each message as an `ItlWarning`. ``stacklevel`` counts from the caller."""
        for message in self.messages():
            warnings.warn(message, ItlWarning, stacklevel=stacklevel + 1)


NO_NOTICES = Notices()


def describe_unseen(column: str, counts: Counter[str]) -> str:
    """Name a column and its most frequent new categories."""
    shown = ", ".join(repr(value) for value, _ in counts.most_common(3))
    return f"column {column!r} has values that training never saw, such as {shown}"


def encode_with_notices(
    encoder: Encoder, inputs: Sequence[pa.ChunkedArray]
) -> tuple[Array, Notices]:
    """The screened matrix (n, fields) of columns that are in training order."""
    matrix, unseen = encoder.encode_columns(inputs)
    matrix, strays = encoder.screen(matrix)
    return matrix, stray_notices(encoder, strays, unseen)


def stray_notices(
    encoder: Encoder, strays: Strays, unseen: Mapping[str, Counter[str]] | None = None
) -> Notices:
    """The notices about values that training gave no grounds to answer for."""
    if encoder.extents is None or not strays.columns:
        return Notices(unseen=unseen) if unseen else NO_NOTICES
    unseen, counted = unseen or {}, Counter[tuple[str, str]]()
    for k in strays.columns:
        column, ends = encoder.columns[k], encoder.extents.ranges[k]
        start, dated = f"column {column.name!r} has", column.kind == "timestamp"
        far = "values far outside its training range, " + " to ".join(
            str(np.datetime64(int(end), "D")) if dated and np.isfinite(end) else f"{end:g}"
            for end in ends
        )
        read_as = "missing" if dated else "the nearest end of it"
        counted[start, f"{far}: read as {read_as}"] = strays.wild[k]
        counted[start, f"{far}: answered by extrapolation"] = strays.far[k]
        # New categories are encoded as missing too, and have their own notice.
        new = sum(unseen.get(column.name, {}).values()) * (column.kind == "category")
        counted[start, "missing values, and had none in training"] = strays.missing[k] - new
    return Notices(unseen=unseen, counted=+counted)
