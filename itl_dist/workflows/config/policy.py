"""The ``retrain``, ``gate``, ``score``, ``monitor``, ``export`` and ``schedule`` of a config."""

import datetime
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from itl_dist.settings import NotNegative, Positive
from itl_dist.workflows.config.section import Section

ONNX_SUFFIX = ".onnx"

Share = Annotated[float, Field(ge=0, le=1)]
Location = Annotated[str, Field(min_length=1)]


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


Names = Annotated[list[str], BeforeValidator(_listed)]


class Retrain(Section):
    """``window`` counts back from the newest row: in days, or in a numeric time column's units."""

    window: Positive | None = None
    warm_start: bool = True
    keep_versions: PositiveInt | None = None


class Gate(Section):
    """How many rows judge a candidate, and how far it may fall short beyond their noise."""

    fraction: Annotated[float, Field(gt=0, le=0.5)] | None = None
    max_loss_increase: NotNegative = 0.005
    max_coverage_error: Share | None = None
    max_skill_drop: Share = 0.5
    check_data: bool = True
    accept: list[str] = []
    accept_after: PositiveInt | None = 7

    @field_validator("accept", mode="before")
    @classmethod
    def _batches(cls, given: Any) -> list[str]:
        names = [str(name) for name in _listed(given)]
        for name in names:
            try:
                first, last = _span(name)
            except ValueError:
                raise ValueError(
                    f"{name!r} is not a day such as 2026-12-25, a range such as "
                    "2026-12-24..2026-12-26, or a name from a verdict such as batch 4"
                ) from None
            if first > last:
                raise ValueError(f"the range {name!r} ends before it starts")
        return names

    def accepts(self, batch: str) -> bool:
        """Whether a person has vouched for the batch of this name."""
        spans = map(_span, self.accept)
        return any(first <= _span(batch)[0] <= last for first, last in spans)


def _span(name: str) -> tuple[float, float]:
    """The ends of a range of batches, or one batch twice, as numbers that order them."""

    def number(text: str) -> float:
        word = text.strip().rpartition(" ")[2]
        return float(
            datetime.date.fromisoformat(word).toordinal() if word.count("-") == 2 else word
        )

    if name == "no time":
        return float("inf"), float("inf")
    first, dots, last = name.partition("..")
    return number(first), number(last if dots else first)


class Scoring(Section):
    """The rows to predict after each run. ``out`` is a folder that gains a file, or one file.

    A forecaster needs no ``source`` unless a column is known in advance. It can also write
    ``totals`` by the columns ``total_by``, and ``orders`` for a ``plan``, in the same way.
    """

    source: Location | None = None
    out: Location
    levels: Annotated[list[float], BeforeValidator(_listed)] = []
    keep: Names = []
    total_by: Names = []
    totals: Location | None = None
    plan: Location | None = None
    orders: Location | None = None

    @model_validator(mode="after")
    def _has_places(self) -> Self:
        if self.total_by and self.totals is None:
            raise ValueError("total_by needs totals, which says where to write them")
        if (self.plan is None) != (self.orders is None):
            raise ValueError("give both plan, which is read, and orders, which is written")
        if len(set(self.outputs)) < len(self.outputs):
            raise ValueError("out, totals and orders each need a place of their own")
        return self

    @property
    def outputs(self) -> list[str]:
        """The places that are written."""
        return list(filter(None, [self.out, self.totals, self.orders]))


class Monitoring(Section):
    """How past predictions meet their actuals, and how far the newest ``window`` periods may miss.

    ``actuals`` is by default ``data.source``, and ``predictions`` is ``score.out``.
    """

    keys: Annotated[Names, Field(min_length=1)]
    actuals: Location | None = None
    predictions: Location | None = None
    revised: str | None = None
    segments: Names = []
    window: PositiveInt = 7
    history: PositiveInt = 90
    max_coverage_error: Share = 0.065
    max_loss_increase: NotNegative = 0.5
    report: Location | None = None


class Export(Section):
    """The file to write for each promoted version. ``{version}`` in ``out`` becomes its number."""

    out: Location
    levels: Annotated[list[float], BeforeValidator(_listed)] = []

    @field_validator("out")
    @classmethod
    def _names_a_file(cls, out: str) -> str:
        if not out.lower().endswith(ONNX_SUFFIX):
            raise ValueError(f"it must end in {ONNX_SUFFIX}")
        return out

    def path(self, version: int) -> str:
        """Where this version's file goes."""
        return self.out.replace("{version}", str(version))


class Schedule(Section):
    """Every ``interval`` seconds, or by ``cron`` on the clock of ``timezone``."""

    interval: Annotated[float, Field(ge=1, le=1e9)] | None = None
    cron: str | None = None
    timezone: str = "UTC"

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as Europe/Paris") from None
        return name

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if (self.interval is None) == (self.cron is None):
            raise ValueError("give either interval, in seconds, or cron")
        return self

    def __str__(self) -> str:
        if self.cron is None:
            return f"every {self.interval:,.10g} seconds"
        return f"at '{self.cron}' in {self.timezone}"
