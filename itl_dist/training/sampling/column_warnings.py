"""Notices about input columns that can be used, but probably not as the user means them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist.data.columns import kind_of, numbers, texts
from itl_dist.data.spelling import are_booleans, are_case_variants, tidy_counts, twins

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|key|index|row|rownames|unnamed: 0)$)|[a-z]I[dD]$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")
_ROWS = 50_000


def column_warnings(
    sample: pa.Table, names: Sequence[str], counts: Mapping[str, Counter[str]]
) -> list[str]:
    """The notices about the named columns, from a sample of the rows and all categories' counts."""
    return [
        f"column {name!r} {text}"
        for name in names
        for text in _warnings_for(
            name, sample[name][:_ROWS].drop_null(), counts.get(name, Counter())
        )
    ]


def _warnings_for(name: str, values: pa.ChunkedArray, counts: Counter[str]) -> Iterator[str]:
    kind, distinct = kind_of(name, values.type), 0
    if kind == "category":
        labels = tidy_counts(counts)
        if labels and all(map(_DATE.fullmatch, labels)):
            yield "holds dates as text, so each is a category: make it a timestamp"
            return
        if are_booleans(labels):
            return
        for joined, group in {are_case_variants(own, labels): own for own in twins(labels)}.items():
            outcome = "one category" if joined else "two categories"
            yield f"has both {group[0]!r} and {group[1]!r}, as {outcome}"
        distinct = len(pc.unique(texts(values)))
    elif kind == "number" and _IDENTIFIER.search(name):
        found = numbers(values, f"column {name!r}")
        distinct = 0 if (found % 1 > 0).any() else len(np.unique(found))
    if len(values) >= 20 and distinct > 0.9 * len(values):
        yield (
            "looks like an identifier, with a new value in nearly every row: "
            "drop it, unless it says something about new rows"
        )
