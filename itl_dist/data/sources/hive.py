"""The columns that folders named ``name=value`` give to the files below them."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa

from itl_dist.data.sources.listing import File
from itl_dist.data.sources.request import ReadRequest

Keys = Mapping[str, Mapping[str | None, pa.Scalar]]
"""For each key, the value that each of its spellings stands for."""

_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|nan|NaN")
_TIMES = pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")


def key_values(files: Sequence[File]) -> Keys:
    """The keys of some files, each in the one type that suits all of its values."""
    spellings: dict[str, set[str | None]] = {}
    for name, text in (key for file in files for key in file.keys):
        spellings.setdefault(name, set()).add(text)
    keys: dict[str, dict[str | None, pa.Scalar]] = {}
    for name, found in spellings.items():
        texts = sorted(filter(None, found))
        values = _typed(texts)
        keys[name] = dict(zip(texts, values, strict=True))
        keys[name][None] = pa.scalar(None, values.type)
    return keys


def in_wanted_folders(
    files: Sequence[File], keys: Keys, stored: Collection[str], request: ReadRequest
) -> list[File]:
    """The files whose keys may pass the filter. A column that is ``stored`` overrules a key.

    If there is none, the first is given, to tell the columns.
    """
    bounds = {}
    for name in keys.keys() - set(stored):
        values = [keys[name][dict(file.keys).get(name)] for file in files]
        bounds[name] = (pa.array(values, keys[name][None].type),) * 2
    wanted = request.may_want([*stored, *bounds], bounds, len(files))
    return list(itertools.compress(files, wanted)) or [files[0]]


def _typed(texts: list[str]) -> pa.Array:
    """Numbers or times only if nothing is lost: ``01`` stays text, and ``1.1`` beside ``1.10``."""
    spellings = pa.array(texts)
    dtypes = list(_TIMES) if texts else []
    if texts and all(map(_NUMBER.fullmatch, texts)):
        exact = all(text.isalpha() or Decimal(text) == Decimal(str(float(text))) for text in texts)
        dtypes = [pa.int64(), pa.float64()] if exact else [pa.int64()]
    for dtype in dtypes:
        with suppress(pa.ArrowInvalid):
            if len((values := spellings.cast(dtype)).unique()) == len(texts):
                return values
    return spellings
