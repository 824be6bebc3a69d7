"""The ``data`` section of a config, and the source that it opens."""

import codecs
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, PositiveInt, field_validator

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist.data.columns import Kind
from itl_dist.data.rows import Source
from itl_dist.data.sources.files import open_source
from itl_dist.data.sources.request import DateOrder, Dialect, ReadRequest
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Fitted
from itl_dist.workflows.config.section import Section

if TYPE_CHECKING:
    from itl_dist.data.sources.filters.condition import Condition


class Data(Section):
    """Where the rows are, what their columns mean, and how their files are written."""

    source: str | None = None
    target: str | list[str] | None = None
    drop: list[str] = []
    weight: str | None = None
    types: dict[str, Kind] = {}
    missing: list[str] = []
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header_line: PositiveInt | None = None
    date_order: DateOrder | None = None
    staging: str | None = None
    where: str | None = None
    snapshot: Annotated[int, Field(ge=0, lt=2**63)] | None = None

    @property
    def targets(self) -> list[str]:
        """The targets' names: none, one or several."""
        return [self.target] if isinstance(self.target, str) else list(self.target or ())

    @field_validator("target")
    @classmethod
    def _one_as_text(cls, given: str | list[str] | None) -> str | list[str] | None:
        return next(iter(given), None) if isinstance(given, list) and len(given) < 2 else given

    @field_validator("where")
    @classmethod
    def _a_filter(cls, text: str | None) -> str | None:
        _parsed(text)
        return text

    @field_validator("missing", mode="before")
    @classmethod
    def _numbers_as_text(cls, words: Any) -> Any:
        listed = words if isinstance(words, list | tuple) else [words]
        return [str(word) if type(word) in (int, float) else word for word in listed]

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        given = "\t" if given in ("tab", r"\t") else given
        if given is not None and (len(given.encode()) != 1 or given.isalnum() or given in '"\r\n'):
            raise ValueError(f"give one character such as ';', or the word tab, not {given!r}")
        return given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        try:
            "a".encode(given or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(f"{given!r} is not an encoding, such as utf-8 or cp1252") from None
        return codecs.lookup(given).name.removesuffix("-sig") if given else None

    def open(
        self,
        monitor: Monitor,
        model: Fitted | None = None,
        keep: Sequence[str] = (),
        names: Sequence[str | int | None] = (),
    ) -> AbstractContextManager[Source]:
        """The rows, read for training or as a fitted ``model``'s training rows were.

        The columns in ``keep`` can also be read as they are written. ``names`` lists the other
        columns that matter, such as the time.
        """
        if self.source is None:
            raise InputError("data.source: name the data to read")
        others = [
            str(name) for name in (self.weight, *self.targets[1:], *names) if name is not None
        ]
        spare, missing = self.drop, self.missing
        target, by_position = next(iter(self.targets), None), False
        if model is not None:
            schema = Schema.of(model)
            roles = *schema.targets, schema.weight, schema.time_column, *model.task.label_columns
            spare = [*spare, *filter(None, roles), *model.readable_columns]
            missing = [*missing, *schema.missing]
            target, by_position = target or schema.target, not schema.named
        if where := _parsed(self.where):  # A spare column might be left as text.
            others += ReadRequest(where=where).tested(list(dict.fromkeys(spare))).values()
        inputs = () if model is None else model.inputs.columns
        if model and self.target:
            inputs, others = model.training_columns, [*others, *model.task.label_columns]
        needed = {*self.targets, *others, *(column.name for column in inputs)}
        request = ReadRequest(
            target=target,
            fitted=inputs,
            types={
                name: kind
                for name, kind in self.types.items()
                if not inputs or name in self.targets
            },
            others=tuple(others),
            spare=tuple(name for name in spare if name not in needed),
            kept=tuple(dict.fromkeys(keep)),
            by_position=by_position,
            where=where,
            snapshot=self.snapshot,
        )
        dialect = Dialect(
            self.separator,
            self.decimal,
            self.encoding,
            self.header_line,
            self.date_order,
            tuple(dict.fromkeys(missing)),
        )
        return open_source(self.source, dialect, request, self.staging, monitor)


def _parsed(text: str | None) -> "Condition | None":
    if text is None:
        return None
    from itl_dist.data.sources.filters.condition import Condition  # DuckDB is slow to import.

    return Condition.parse(text)
