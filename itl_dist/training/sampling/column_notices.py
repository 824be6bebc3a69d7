"""Notices about input columns that can be used, but probably not as the user means them."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.notices import Notice
from itl_dist.data.columns import kind_of, numbers
from itl_dist.data.counts import Counts
from itl_dist.data.privacy import is_identifier

_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|key|index|row|rownames|unnamed: 0)$)|[a-z]I[dD]$")
_DATE = r"^\d{4}-\d\d-\d\d([T ].*)?$"
_ROWS = 50_000
_DATES_AS_TEXT = "column {column!r} holds dates as text, so each is a category: make it a timestamp"
_TWO_SPELLINGS = "column {column!r} has both {pair[0]!r} and {pair[1]!r}, as {outcome}"
_LOOKS_UNIQUE = "column {column!r} looks like an identifier, with a new value in nearly every row: "
_NOT_STORED = _LOOKS_UNIQUE + "such values teach nothing, and are not stored"
_READ_AS_NUMBER = _LOOKS_UNIQUE + "drop it, unless its size says something about new rows"


def column_notices(
    name: str, sample: pa.ChunkedArray, counts: Mapping[str, Counts]
) -> Iterator[Notice]:
    """The notices about a column, from a sample of its values and all categories' counts."""
    kind = kind_of(name, sample.type)
    if kind == "category":
        yield from _category_notices(name, counts[name].tidied)
    elif kind == "number" and _IDENTIFIER.search(name):
        found = numbers(sample[:_ROWS].drop_null(), f"column {name!r}")
        whole = not (found % 1 > 0).any()
        if whole and len(found) >= 20 and len(np.unique(found)) > 0.9 * len(found):
            yield Notice("identifier", _READ_AS_NUMBER, name)


def _category_notices(name: str, counts: Counts) -> Iterator[Notice]:
    if counts.booleans:
        return
    if not counts.unnamed and pc.all(pc.match_substring_regex(counts.values, _DATE)).as_py():
        yield Notice("dates_as_text", _DATES_AS_TEXT, name)
    elif is_identifier(counts):
        yield Notice("identifier", _NOT_STORED, name)
    else:
        pairs = {joined: places for places, joined in counts.twins}
        for joined, places in pairs.items():
            pair = counts.values.take(places).to_pylist()
            outcome = "one category" if joined else "two categories"
            yield Notice.of("two_spellings", _TWO_SPELLINGS, name, pair=pair, outcome=outcome)
