"""The many ways to write one thing: a missing value, a boolean, a column name, a category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal

from itl_dist._util.errors import InputError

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


def tidy_counts(counts: Mapping[str, int]) -> dict[str, int]:
    """The counts of the `tidy` values, the most frequent first."""
    merged: Counter[str] = Counter()
    for value, count in counts.items():
        merged[tidy(value)] += count
    return dict(sorted(merged.items(), key=lambda item: (-item[1], item[0])))


def twins(values: Iterable[str]) -> list[list[str]]:
    """The groups of values that `fold` makes equal, each in the order given."""
    groups: dict[str, list[str]] = {}
    for value in values:
        groups.setdefault(fold(value), []).append(value)
    return [group for group in groups.values() if len(group) > 1]


def are_case_variants(group: Sequence[str], counts: Mapping[str, int]) -> bool:
    """Whether the later `twins` are rare misspellings of the first, and not separate values.

    Case can have a meaning, as in mW and MW, or AaBb and aaBB.
    """
    usual, *others = group
    plain = all(
        variant in (variant.lower(), variant.upper(), variant.title(), variant.capitalize())
        for variant in others
    )
    rare = all(_VARIANT_ODDS * counts[variant] <= counts[usual] for variant in others)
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
    return list(map(value_matcher(known), values))


def value_matcher(known: Sequence[str]) -> Callable[[str], int | None]:
    """A function that finds a value in ``known``: as it is, by `fold`, or as a number or boolean.

    A value that is equally close to two known ones matches neither.
    """
    truths = {fold(value) for value in known if value not in MISSING} <= {*BOOLEANS, "0", "1"}

    def meaning(text: str) -> object:
        text = fold(text)
        if truths and text in BOOLEANS:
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
