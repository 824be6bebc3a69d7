"""Notices about the values of rows that training gave no grounds to answer for."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import NO_NOTICES, Notice, Notices
from itl_dist._util.records import Array
from itl_dist.data.encoder import Encoder
from itl_dist.data.extents import Strays

_UNSEEN = "column {column!r} has values that training never saw, such as {examples}"
_FAR = "column {column!r} has {count:,} value{s} far outside its training range, {span}: {outcome}"
_MISSING = "column {column!r} has {count:,} missing value{s}, and had none in training"
_MOST_EXAMPLES = 100
"""Notices add up over blocks, and would otherwise come to hold every new value."""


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
    """The notices about stray values, and about the ``unseen`` categories of each column."""
    if not (unseen or strays.columns):
        return NO_NOTICES
    return Notices(_notices(encoder, strays, unseen or {}))


def describe_unseen(column: str, values: Counter[str]) -> str:
    """Name a column and its most frequent new categories, for an error."""
    return str(Notice("unseen_values", _UNSEEN, column, values=values))


def refuse_unseen(encoder: Encoder, notices: Notices, setting: str) -> None:
    """Under the setting ``unseen="error"``, name the first column that has new categories."""
    for notice in notices.of_kind("unseen_values") if setting == "error" else ():
        if encoder.column(str(notice.column)).kind == "category":
            raise InputError(describe_unseen(str(notice.column), notice.values))


def _notices(
    encoder: Encoder, strays: Strays, unseen: Mapping[str, Counter[str]]
) -> Iterator[Notice]:
    for name, values in unseen.items():
        read_as = "rare" if encoder.column(name).has_rare else "missing"
        template = _UNSEEN + ": {count:,} rows read as " + read_as
        examples = Counter(dict(values.most_common(_MOST_EXAMPLES)))
        yield Notice("unseen_values", template, name, values.total(), values=examples)
    for k in strays.columns:
        column, ends = encoder.columns[k], encoder.extents.ranges[k] if encoder.extents else ()
        name, dated = column.name, column.kind == "timestamp"
        span = " to ".join(
            str(np.datetime64(int(end), "D")) if dated and np.isfinite(end) else f"{end:g}"
            for end in ends
        )
        replaced = "read as missing" if dated else "read as the nearest end of it"
        yield Notice.of("wild_values", _FAR, name, strays.wild[k], span=span, outcome=replaced)
        kept = "answered by extrapolation"
        yield Notice.of("far_values", _FAR, name, strays.far[k], span=span, outcome=kept)
        # New categories that are encoded as missing were reported above.
        as_missing = column.kind == "category" and not column.has_rare
        new = sum(unseen.get(name, {}).values()) * as_missing
        yield Notice("missing_values", _MISSING, name, max(strays.missing[k] - new, 0))
