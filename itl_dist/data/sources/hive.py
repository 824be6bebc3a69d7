"""The columns that folders named ``name=value`` give to the files below them."""

import datetime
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

_INTEGER = r"0|-?[1-9]\d*"
_NUMBER = r"-?(0|[1-9]\d*)(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|nan|NaN"
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = rf"{_DATE}([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_INSTANT = rf"{_TIME}(Z|[-+]\d\d(:?\d\d)?)"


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
    files: Sequence[File], keys: Keys, own: Collection[str], request: ReadRequest
) -> list[File]:
    """The files whose keys may pass the filter. Their ``own`` columns overrule keys.

    If there is none, the first is given, to tell the columns.
    """
    bounds = {}
    for name in keys.keys() - set(own):
        values = [keys[name][dict(file.keys).get(name)] for file in files]
        bounds[name] = (pa.array(values, keys[name][None].type),) * 2
    wanted = request.may_want([*own, *bounds], bounds, len(files))
    return list(itertools.compress(files, wanted)) or [files[0]]


def _typed(texts: list[str]) -> pa.Array:
    """Numbers or times only if nothing is lost: ``01`` stays text, and ``1.1`` beside ``1.10``."""

    def spelled(pattern: str) -> bool:
        return all(re.fullmatch(pattern, text) for text in texts)

    values = pa.array(texts, pa.string())
    with suppress(ValueError, ArithmeticError):
        if spelled(_INTEGER):
            values = pa.array(map(int, texts))
        elif spelled(_NUMBER):
            if all(text.isalpha() or Decimal(text) == Decimal(str(float(text))) for text in texts):
                values = pa.array(map(float, texts))
        elif spelled(_DATE):
            values = pa.array(map(datetime.date.fromisoformat, texts))
        elif spelled(_TIME) or spelled(_INSTANT):
            times = list(map(datetime.datetime.fromisoformat, texts))
            unit = "us" if any(time.microsecond for time in times) else "s"
            values = pa.array(times, pa.timestamp(unit, "UTC" if times[0].tzinfo else None))
    return values if len(values.unique()) == len(texts) else pa.array(texts, pa.string())
