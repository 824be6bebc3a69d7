"""The ``retrain``, ``gate`` and ``schedule`` sections of a config."""

from typing import Annotated, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, PositiveInt, field_validator, model_validator

from itl_dist.training.settings import NotNegative, Positive
from itl_dist.workflows.config.section import Section

Share = Annotated[float, Field(ge=0, le=1)]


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
