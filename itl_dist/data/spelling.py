"""The many ways to write one thing: a missing value, a boolean, a column name, a category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array

NEVER_LABELS = frozenset(
    ["", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "NAN", "NaT", "\\N"]
)
"""Missing in any column of a text file."""

MISSING = NEVER_LABELS | frozenset(
    [
        "NA",
        "na",
        "Na",
        "N/a",
        "n.a.",
        "-nan",
        "Nan",
        "None",
        "none",
        "Null",
        "nil",
        "missing",
        "?",
        "-",
        "--",
        ".",
    ]
)
"""Missing among numbers, booleans and dates. Among categories, NA may well be Namibia."""

BOOLEANS = dict.fromkeys(["true", "t", "yes", "y"], True) | dict.fromkeys(
    ["false", "f", "no", "n"], False
)

# An exponent needs its sign, as programs write it, or the code 1E5 would be a number.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]\d{1,3})?", re.ASCII)
_VARIANT_ODDS = 5
_WORD = re.compile(r"[^\W\d_]{3}")
_PLAIN = r"^[!-~]+( [!-~]+)*$"
"""Text that is `tidy` as it stands, and that `fold` only lowers."""
_SPECIAL = rf"^(\d*[-+.][-+.\de]*|\d+e[-+]\d+|{'|'.join(BOOLEANS)})$"
"""Plain, lowered text that may be a boolean, or a number with more than digits."""
_FEW_VALUES = 32
"""Python handles so few values in less time than Arrow takes to start."""


def are_booleans(words: Iterable[str]) -> bool:
    """Whether the words are booleans. A letter counts only beside its opposite: F may be female."""
    found = {word.lower() for word in words}
    unambiguous = found - set("tfyn") or found in ({"t", "f"}, {"y", "n"})
    return bool(unambiguous) and found <= BOOLEANS.keys()


def tidy(text: str) -> str:
    """The text without the differences that cannot be seen: spacing and the coding of accents."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(text: str) -> str:
    """The text without regard to letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def tidy_all(values: pa.Array) -> pa.Array:
    """`tidy` for an array of text."""
    return _mended(values, values, _known_plain(values), tidy)


def fold_all(values: pa.Array) -> pa.Array:
    """`fold` for an array of text."""
    return _mended(pc.ascii_lower(values), values, _known_plain(values), fold)


def loose_keys(values: pa.Array) -> Array:
    """A string for each value, which is the same for any two that `value_matcher` may match."""
    if len(values) <= _FEW_VALUES:
        return np.array([*map(_loose_key, values.to_pylist())], object)
    lowered = pc.ascii_lower(values)
    plain, special = (pc.match_substring_regex(lowered, form) for form in (_PLAIN, _SPECIAL))
    keys = _mended(pc.ascii_ltrim(lowered, "0"), values, pc.and_not(plain, special), _loose_key)
    return np.asarray(keys.to_numpy(zero_copy_only=False))


def _loose_key(text: str) -> str:
    text = fold(text)
    if text in BOOLEANS:
        text = str(int(BOOLEANS[text]))
    elif _NUMBER.fullmatch(text):
        text = f"{Decimal(text) or Decimal(0):f}"
        text = text.rstrip("0").rstrip(".") if "." in text else text
    return text.lstrip("0")


def _known_plain(values: pa.Array) -> pa.Array:
    if len(values) <= _FEW_VALUES:
        return pa.array(np.zeros(len(values), bool))
    return pc.match_substring_regex(values, _PLAIN)


def _mended(
    found: pa.Array, values: pa.Array, right: pa.Array, function: Callable[[str], str]
) -> pa.Array:
    """Arrow's results where they are ``right``, and elsewhere the function's of the values."""
    if right.false_count == 0:
        return found
    wrong = pc.invert(right)
    mended = pa.array(map(function, values.filter(wrong).to_pylist()), found.type)
    return pc.replace_with_mask(found, wrong, mended)


def are_case_variants(group: Sequence[str], rows: Array) -> bool:
    """Whether later values that `fold` makes equal are rare misspellings of the first.

    Case can have a meaning, as in mW and MW, or AaBb and aaBB.
    """
    usual, *others = group
    plain = all(
        variant in (variant.lower(), variant.upper(), variant.title(), variant.capitalize())
        for variant in others
    )
    rare = bool(_VARIANT_ODDS * rows[1:].max() <= rows[0])
    return plain and rare and _WORD.search(fold(usual)) is not None


def match_names(present: Sequence[str], needed: Iterable[str]) -> dict[str, str]:
    """For each needed column that is there, its name in ``present``.

    An exact name wins. Failing that, a name matches by `fold` if nothing else does.
    """
    there, wanted = set(present), dict.fromkeys(needed)
    found = {name: name for name in wanted if name in there}
    if len(found) == len(wanted):
        return found
    spare: dict[str, list[str]] = {}
    for name in present:
        if name not in found:
            spare.setdefault(fold(name), []).append(name)
    claims = Counter(fold(name) for name in wanted if name not in there)
    for name in wanted:
        rivals = [] if name in there else spare.get(fold(name), [])
        if len(rivals) > 1:
            raise InputError(f"column {name!r} could be {rivals[0]!r} or {rivals[1]!r}: rename one")
        if rivals and claims[fold(name)] == 1:
            found[name] = rivals[0]
    return found


def match_values(known: Sequence[str], values: Sequence[str]) -> list[int | None]:
    """The position in ``known`` of each value, or None. See `value_matcher`."""
    return list(map(value_matcher(known, can_be_booleans(known)), values))


def can_be_booleans(known: Iterable[str]) -> bool:
    """Whether the values are all booleans, 0, 1 or words for missing."""
    return {fold(value) for value in known if value not in MISSING} <= {*BOOLEANS, "0", "1"}


def value_matcher(known: Sequence[str], booleans: bool) -> Callable[[str], int | None]:
    """A function that finds a value in ``known``: as it is, by `fold`, or as a number.

    With ``booleans``, such words are 0 and 1. What is equally close to two values matches neither.
    """

    def meaning(text: str) -> object:
        text = fold(text)
        if booleans and text in BOOLEANS:
            return Decimal(BOOLEANS[text])
        return Decimal(text) if _NUMBER.fullmatch(text) else text

    keys: tuple[Callable[[str], object], ...] = (str, tidy, fold, meaning)
    indexes: list[dict[object, int | None]] = [{} for _ in keys]
    for key, index in zip(keys, indexes, strict=True):
        for position, name in enumerate(map(key, known)):
            index[name] = None if name in index else position

    def find(value: str) -> int | None:
        for key, index in zip(keys, indexes, strict=True):
            if (name := key(value)) in index:
                return index[name]
        return None

    return find
