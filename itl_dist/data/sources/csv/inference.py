"""Choose each column's form from the distinct values seen so far.

A column in which most values are numbers or dates is a column of them, and the rest are faults
to report. To read it as categories instead would hide the fault in a worse model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from itl_dist.data.columns import Kind
from itl_dist.data.sources.csv.dates import DATE, ORDERS, ZONED, Dates
from itl_dist.data.sources.csv.forms import (
    Ambiguous,
    Blank,
    Booleans,
    Categories,
    Equivalent,
    Form,
    Numbers,
    TimesOfDay,
    accepts,
    content,
    first_refused,
    matches,
    number_pattern,
    without,
)
from itl_dist.data.sources.request import Dialect, ReadRequest
from itl_dist.data.spelling import MISSING, NEVER_LABELS, are_booleans

_FIRST_ROWS = 1000
_UNCLEAR = r"[-+−]?[1-9]\d{0,2}[.,]\d{3}"
_AMOUNT = r"[-+−]?[\d.,]*\d"
_DECORATED = (
    rf"[-+−]?\p{{Sc}} ?{_AMOUNT}|{_AMOUNT}[ \xa0]?(\p{{Sc}}|%)|\(\p{{Sc}}?{_AMOUNT}\)|{_AMOUNT}-"
    r"|#(DIV/0!|VALUE!|REF!|NUM!|NAME\?)|[-+]?(?i:inf|infinity)"
)
_MEASURED = rf"{_AMOUNT} [\pL°/²³]{{1,5}}"


@dataclass
class Inference:
    """The forms of a data set's columns, which change only when some rows contradict them."""

    dialect: Dialect
    separator: str
    request: ReadRequest
    forms: dict[str, Form] = field(default_factory=dict)
    seen: dict[str, pa.Array] = field(default_factory=dict)
    decimal_marks: dict[str, str] = field(default_factory=dict)
    """The decimal mark of each column that shows one beyond doubt."""
    codes: dict[str, str] = field(default_factory=dict)
    """For each column that only leading zeros keep from being numbers, one such value."""
    unclear: dict[str, str] = field(default_factory=dict)
    """For each column that has any, a word such as NA, which may mean missing or be a label."""

    def __post_init__(self) -> None:
        self.fitted = {column.name: column for column in self.request.fitted}
        self.kinds: dict[str, Kind] = dict(self.request.types)
        self.kinds |= {name: column.kind for name, column in self.fitted.items()}

    def start(self, columns: Mapping[str, pa.Array]) -> None:
        """Choose the first forms from the top of the first chunk."""
        self._learn({name: cells[:_FIRST_ROWS] for name, cells in columns.items()})

    def revise(self, name: str, cells: pa.Array) -> str | None:
        """Find a form that also takes these cells, or else return the cell that is at fault."""
        self._learn({name: cells})
        if accepts(self.forms[name], cells) or self.read_as_text(name):
            return None
        return first_refused(self.forms[name], cells)

    def read_as_text(self, name: str) -> bool:
        """Read a column as text if the fit does not need it, and say whether that is so."""
        if name in self.request.spare:
            self.kinds[name], self.forms[name] = "category", Categories()
        return name in self.request.spare

    def _learn(self, columns: Mapping[str, pa.Array]) -> None:
        for name, cells in columns.items():
            distinct = without(pc.unique(cells), NEVER_LABELS).drop_null()
            new = without(distinct, MISSING).drop_null()
            if len(new) < len(distinct):
                self.unclear[name] = min(MISSING.intersection(distinct.to_pylist()))
            self.seen[name] = pc.unique(pa.concat_arrays([self.seen.get(name, new), new]))
            if self.kinds.get(name) != "category" and (mark := _decimal_mark(self.seen[name])):
                self.decimal_marks[name] = mark
        undecided = [name for name, form in self.forms.items() if isinstance(form, Ambiguous)]
        for name in (*columns, *undecided):
            self.forms[name] = self._choose(name)

    def _choose(self, name: str) -> Form:
        values, kind = self.seen[name], self.kinds.get(name)
        if kind == "category":  # A model knows which words were categories in its training.
            return Categories(frozenset([""]) if name in self.fitted else NEVER_LABELS)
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
        numeric = f"{number_pattern('.')}|{number_pattern(',')}|{_DECORATED}"
        numeric += f"|{_MEASURED}" if len(values) > 10 else ""
        if not _mostly(values, numeric):
            return Categories()
        if name not in self.decimal_marks and len(codes := values.filter(matches(values, r"0\d+"))):
            self.codes[name] = codes[0].as_py()
            return Categories()
        return self._numbers(name)

    def _numbers(self, name: str) -> Form:
        values = self.seen[name]
        settled = name in self.kinds or name in self.decimal_marks
        marks = set(self.decimal_marks.values())
        decimal = self.dialect.decimal or self.decimal_marks.get(name)
        decimal = decimal or (marks.pop() if len(marks) == 1 else None)
        raw = content(values)
        if decimal is None and self.separator == "," and b"," not in raw:
            decimal = "."
        if decimal is None and (unclear := values.filter(matches(values, _UNCLEAR))):
            readings = Numbers(".", settled), Numbers(",", settled)
            question = "has a decimal mark or a thousands separator: say which mark is decimal"
            example = unclear[0].as_py()
            return Ambiguous(readings, example, f"{question} with --decimal . or --decimal ,")
        return Numbers(decimal, settled)

    def _dates(self, name: str) -> Form:
        values = self.seen[name]
        zoned = bool(matches(values[:1], ZONED).true_count)
        wall_clock = name in self.fitted and self.fitted[name].zone is None
        if not matches(values, r"\d\d?[-/. ]+\d.*").true_count:
            return Dates(self.dialect.date_order, zoned, wall_clock)
        orders = ORDERS if self.dialect.date_order is None else (self.dialect.date_order,)
        forms = [Dates(order, zoned, wall_clock) for order in orders]
        fitting = [form for form in forms if accepts(form, values)]
        if not fitting:  # Take the order that gets furthest, so the error names that cell.
            position = values.to_pylist().index
            return max(forms, key=lambda form: position(first_refused(form, values)))
        first, *others = (form.convert(values) for form in fitting)
        for other in others:
            if differing := values.filter(pc.not_equal(first, other)):
                options = " or ".join(f"--date-order {form.order}" for form in fitting)
                question = f"can be more than one date: say which with {options}"
                return Ambiguous(tuple(fitting), differing[0].as_py(), question)
        return Equivalent(tuple(fitting)) if others else fitting[0]


def _mostly(values: pa.Array, pattern: str) -> bool:
    return bool(2 * matches(values, pattern).true_count > len(values))


def _decimal_mark(values: pa.Array) -> str | None:
    """The decimal mark that fits more of a column's values, if they are mostly numbers."""
    raw = content(values)
    if b"." not in raw and b"," not in raw:
        return None
    point, comma = (matches(values, number_pattern(mark)) for mark in ".,")
    if 2 * pc.or_(point, comma).true_count <= len(values) or point.true_count == comma.true_count:
        return None
    return "." if point.true_count > comma.true_count else ","
