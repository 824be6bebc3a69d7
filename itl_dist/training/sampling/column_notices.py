"""Notices about input columns that can be used, but probably not as the user means them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.notices import Notice
from itl_dist.data.columns import kind_of, numbers, texts
from itl_dist.data.spelling import are_booleans, are_case_variants, tidy_counts, twins

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|key|index|row|rownames|unnamed: 0)$)|[a-z]I[dD]$")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")
_ROWS = 50_000
_DATES_AS_TEXT = "column {column!r} holds dates as text, so each is a category: make it a timestamp"
_TWO_SPELLINGS = "column {column!r} has both {pair[0]!r} and {pair[1]!r}, as {outcome}"
_LOOKS_UNIQUE = (
    "column {column!r} looks like an identifier, with a new value in nearly every row: drop it, "
    "unless it says something about new rows"
)


def column_notices(
    name: str, sample: pa.ChunkedArray, counts: Mapping[str, Counter[str]]
) -> Iterator[Notice]:
    """The notices about a column, from a sample of its values and all categories' counts."""
    kind, values, distinct = kind_of(name, sample.type), sample[:_ROWS].drop_null(), 0
    if kind == "category":
        labels = tidy_counts(counts[name])
        if labels and all(map(_DATE.fullmatch, labels)):
            yield Notice("dates_as_text", _DATES_AS_TEXT, name)
            return
        if are_booleans(labels):
            return
        for joined, pair in {
            are_case_variants(pair, labels): pair for pair in twins(labels)
        }.items():
            outcome = "one category" if joined else "two categories"
            yield Notice.of("two_spellings", _TWO_SPELLINGS, name, pair=pair, outcome=outcome)
        distinct = len(pc.unique(texts(values)))
    elif kind == "number" and _IDENTIFIER.search(name):
        found = numbers(values, f"column {name!r}")
        distinct = 0 if (found % 1 > 0).any() else len(np.unique(found))
    if len(values) >= 20 and distinct > 0.9 * len(values):
        yield Notice("identifier", _LOOKS_UNIQUE, name)
