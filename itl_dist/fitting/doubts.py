"""Notices about input columns that can be used, but probably not as the user means them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist.columns import kind_of, numbers, texts
from itl_dist.spelling import are_booleans, fold, tidy

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|key|index|row|rownames|unnamed: 0)$)|[a-z]I[dD]$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")
_ROWS = 50_000


def doubts(sample: pa.Table, names: Sequence[str]) -> list[str]:
    """The notices about the named columns of a random sample of the rows."""
    return [
        f"column {name!r} {text}"
        for name in names
        for text in _doubts(name, sample[name][:_ROWS].drop_null())
    ]


def _doubts(name: str, values: pa.ChunkedArray) -> Iterator[str]:
    kind, distinct = kind_of(name, values.type), 0
    if kind == "category":
        labels = sorted(set(map(tidy, pc.unique(texts(values)).drop_null().to_pylist())))
        if labels and all(map(_DATE.fullmatch, labels)):
            yield "holds dates as text, so each is a category: make it a timestamp"
            return
        if are_booleans(labels):
            return
        first: dict[str, str] = {}
        if twin := next((it for it in labels if first.setdefault(fold(it), it) != it), None):
            yield f"has both {first[fold(twin)]!r} and {twin!r}, as two categories"
        distinct = len(labels)
    elif kind == "number" and _IDENTIFIER.search(name):
        found = numbers(values, f"column {name!r}")
        distinct = 0 if (found % 1 > 0).any() else len(np.unique(found))
    if len(values) >= 20 and distinct > 0.9 * len(values):
        yield (
            "looks like an identifier, with a new value in nearly every row: "
            "drop it, unless it says something about new rows"
        )
