"""Choose each column's form from the distinct values seen so far.

A column in which most values are numbers or dates is a column of them, and the rest are faults
to report. To read it as categories instead would hide the fault in a worse model.
"""

from collections.abc import Iterator, Mapping
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.notices import Notice
from itl_dist.data.columns import listing
from itl_dist.data.sources.csv.dates import DATE, ZONED, Dates
from itl_dist.data.sources.csv.forms import (
    Blank,
    Booleans,
    Categories,
    Form,
    Numbers,
    TimesOfDay,
    Undecided,
    accepts,
    first_refused,
    matches,
    number_pattern,
    trimmed,
)
from itl_dist.data.sources.request import DateOrder, Dialect, ReadRequest
from itl_dist.data.spelling import MISSING, NEVER_LABELS, are_booleans

_GROUPED_OR_DECIMAL = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
_AMOUNT = r"[-+−]?[\d.,]*\d"
_MEANT_AS_NUMBER = (
    rf"{number_pattern('.')}|{number_pattern(',')}|[-+−]?\p{{Sc}} ?{_AMOUNT}"
    rf"|{_AMOUNT}[ \xa0]?(\p{{Sc}}|%)|\(\p{{Sc}}?{_AMOUNT}\)|{_AMOUNT}-"
    r"|#(DIV/0!|VALUE!|REF!|NUM!|NAME\?)|[-+]?(?i:inf|infinity)"
)
_WITH_UNIT = rf"{_AMOUNT} [\pL°/²³]{{1,5}}"


class ColumnForms:
    """The forms of a data set's columns, which change only when some rows contradict them."""

    def __init__(self, dialect: Dialect, request: ReadRequest) -> None:
        self.dialect, self.request = dialect, request
        self.fitted = {column.name: column for column in request.fitted}
        self.kinds = {**request.types, **{column.name: column.kind for column in request.fitted}}
        self.forms: dict[str, Form] = {}
        self._seen: dict[str, pa.Array] = {}
        self._decimal_marks: dict[str, str] = {}  # Of the columns that show one beyond doubt.
        self._codes: dict[str, str] = {}  # A value such as 007, which keeps a column from numbers.
        self._unclear_words: dict[str, str] = {}  # A word such as NA, which may be a label.

    def learn(self, columns: Mapping[str, pa.Array]) -> None:
        """Choose the forms of these columns from their cells and from those seen before."""
        for name, cells in columns.items():
            distinct = trimmed(pc.unique(cells), NEVER_LABELS).drop_null()
            new = trimmed(distinct, MISSING).drop_null()
            if len(new) < len(distinct):
                self._unclear_words[name] = min(MISSING.intersection(distinct.to_pylist()))
            self._seen[name] = pc.unique(pa.concat_arrays([self._seen.get(name, new), new]))
            if self.kinds.get(name) != "category" and (mark := _decimal_mark(self._seen[name])):
                self._decimal_marks[name] = mark
        undecided = [name for name, form in self.forms.items() if isinstance(form, Undecided)]
        for name in (*columns, *undecided):
            self.forms[name] = self._choose(name)

    def read_as_text(self, name: str) -> bool:
        """Read a column as text if the fit does not need it, and say whether that is so."""
        if name in self.request.spare:
            self.kinds[name], self.forms[name] = "category", Categories()
        return name in self.request.spare

    def fault(self, name: str, value: str) -> str:
        """What is wrong with a cell that its column's form refuses, and what to do about it."""
        holds, shown = self.forms[name].name, repr(listing([value]))
        advice = "write it as a plain, finite number" if holds.startswith("numbers") else "mend it"
        if holds.startswith("dates"):
            advice = "write all alike, as in 2024-01-31 14:30, with the century and any zone"
        advice += f", or give --missing {shown} if it means missing"
        if name not in self.kinds and not self.fitted:
            advice += f", or --type {name + '=category'!r} if the column holds labels"
        return f"column {name!r} holds {holds}, but {shown} is not one: {advice}"

    def notices(self) -> Iterator[Notice]:
        """Readings that are likely but not sure, each with the option that would change it."""
        forms = {name: form for name, form in self.forms.items() if name not in self.request.spare}
        if blank := [repr(name) for name, form in forms.items() if isinstance(form, Blank)]:
            yield Notice.of(
                "blank_columns", "no values are in column {names}", names=listing(blank)
            )
        for name in (name for name, form in forms.items() if isinstance(form, Categories)):
            if code := self._codes.get(name):
                template = (
                    "column {column!r} holds codes such as {code!r}, which are read as categories: "
                    "if they are amounts, give --type {flag!r}"
                )
                yield Notice.of("text_codes", template, name, code=code, flag=f"{name}=number")
            if word := self._unclear_words.get(name):
                template = (
                    "column {column!r} holds {word!r}, which is read as a category: "
                    "if it means missing, give --missing {word!r}"
                )
                yield Notice.of("unclear_word", template, name, word=word)

    def _choose(self, name: str) -> Form:
        values, kind = self._seen[name], self.kinds.get(name)
        if kind == "category":  # A model knows which words were categories in its training.
            return Categories(frozenset() if name in self.fitted else NEVER_LABELS)
        if not len(values):
            return Blank()
        if kind == "timestamp":
            return self._dates(name)
        if accepts(Numbers("."), values):
            return self._numbers(name)
        words = set(pc.ascii_lower(values[:50]).to_pylist())
        if (kind or are_booleans(words)) and accepts(Booleans(), values):
            typed = kind or words <= {"true", "false"}
            return Booleans(labels=name == self.request.target or not typed)
        if accepts(TimesOfDay(), values):
            return TimesOfDay()
        if kind == "number":
            return self._numbers(name)
        if _mostly(values, DATE):
            return self._dates(name)
        # A few values such as "5 kg" are sizes. Many are measurements with their unit.
        if not _mostly(values, _MEANT_AS_NUMBER + (f"|{_WITH_UNIT}" if len(values) > 10 else "")):
            return Categories()
        if name not in self._decimal_marks and (codes := values.filter(matches(values, r"0\d+"))):
            self._codes[name] = codes[0].as_py()
            return Categories()
        return self._numbers(name)

    def _numbers(self, name: str) -> Form:
        values, marks = self._seen[name], set(self._decimal_marks.values())
        leading_zeros = name in self.kinds or name in self._decimal_marks
        decimal = self.dialect.decimal or self._decimal_marks.get(name)
        decimal = decimal or (marks.pop() if len(marks) == 1 else None)
        if self.dialect.separator == "," and not pc.match_substring(values, ",").true_count:
            decimal = decimal or "."
        if decimal is None and (unclear := values.filter(matches(values, _GROUPED_OR_DECIMAL))):
            question = (
                f"{unclear[0].as_py()!r} in column {name!r} has a decimal mark or a thousands "
                "separator: say which mark is decimal with --decimal . or --decimal ,"
            )
            return Undecided((Numbers(".", leading_zeros), Numbers(",", leading_zeros)), question)
        return Numbers(decimal, leading_zeros)

    def _dates(self, name: str) -> Form:
        values, order = self._seen[name], self.dialect.date_order
        zoned = bool(matches(values[:1], ZONED).true_count)
        wall_clock = name in self.fitted and self.fitted[name].zone is None
        if order or not matches(values, r"\d\d?[-/. ]+\d.*").true_count:
            return Dates(order, zoned, wall_clock)
        forms = [Dates(order, zoned, wall_clock) for order in get_args(DateOrder)]
        fitting = tuple(form for form in forms if accepts(form, values))
        if not fitting:  # Take the order that gets furthest, so that the error names that cell.
            position = values.to_pylist().index
            return max(forms, key=lambda form: position(first_refused(form, values)))
        if accepts(Undecided(fitting), values):
            return Undecided(fitting) if fitting[1:] else fitting[0]
        example = first_refused(Undecided(fitting), values)
        options = " or ".join(f"--date-order {form.order}" for form in fitting)
        question = f"{example!r} in column {name!r} can be more than one date: give {options}"
        return Undecided(fitting, question)


def _mostly(values: pa.Array, pattern: str) -> bool:
    return bool(2 * matches(values, pattern).true_count > len(values))


def _decimal_mark(values: pa.Array) -> str | None:
    """The decimal mark that fits more of a column's values, if they are mostly numbers."""
    if not matches(values, ".*[.,].*").true_count:
        return None
    point, comma = (matches(values, number_pattern(mark)) for mark in ".,")
    if 2 * pc.or_(point, comma).true_count <= len(values) or point.true_count == comma.true_count:
        return None
    return "." if point.true_count > comma.true_count else ","
