"""What a registry stores. Names and fields here are a format: a new field needs a default.

registry.json               the `Index`, and the only file that ever changes
versions/N/version.json     the `Version`
versions/N/model.zarr       the model
versions/N/seen.bits        which rows were in its data
versions/N/report.html      the report of its run
"""

import json
from typing import Any, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from itl_dist._util.errors import StoreError

FORMAT = "itl-dist-registry"
FORMAT_VERSION = 1
INDEX, RECORD, MODEL = "registry.json", "version.json", "model.zarr"
SEEN, REPORT = "seen.bits", "report.html"

Standing = Literal["served", "held", "overtaken"]
"""Current now or once; stopped by the gate; passed, but another became current first."""


class Stored(BaseModel):
    """Keys from later releases are carried along, so that an earlier one does not erase them."""

    model_config = ConfigDict(extra="allow", ser_json_inf_nan="constants")


class Index(Stored):
    """The versions that exist, and the stack of promotions, whose top is the current version.

    ``writing`` holds the numbers that were issued to runs which have not yet finished.
    """

    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    revision: str = ""
    issued: int = 0
    writing: dict[int, AwareDatetime] = Field(default_factory=dict)
    versions: dict[int, Standing] = Field(default_factory=dict)
    history: list[int] = Field(default_factory=list)

    @property
    def current(self) -> int | None:
        """The version that is served."""
        return self.history[-1] if self.history else None

    def status(self, number: int) -> str:
        """One word for where a version stands."""
        standing = self.versions[number]
        if standing != "served":
            return standing
        return "current" if number == self.current else "retired"


class GateRule(Stored):
    """A version never saw the rows whose key over ``columns`` is in the lowest ``share``.

    With ``count_copies``, equal rows get different keys, by their number among their copies.
    """

    columns: list[str]
    count_copies: bool
    share: float


class Verdict(Stored):
    """The gate's reasons to hold a candidate, none if it passed, and what else it noted."""

    reasons: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)


class Version(Stored):
    """How a model came to be. ``scores`` are its own, and its parent's, on the gate's rows."""

    created: AwareDatetime
    parent: int | None = None
    fingerprint: str = ""
    config: dict[str, Any] = Field(default_factory=dict)
    rows: int = 0
    new_rows: int = 0
    start: str = "cold"
    gate_rule: GateRule | None = None
    profile: dict[str, Any] = Field(default_factory=dict)
    drift: dict[str, float] = Field(default_factory=dict)
    scores: dict[str, Any] = Field(default_factory=dict)
    verdict: Verdict = Field(default_factory=Verdict)


S = TypeVar("S", bound=Stored)


def parse(kind: type[S], data: bytes, where: str) -> S:
    """The record in a file's bytes."""
    try:
        values = json.loads(data)
        if kind is Index and values["format"] != FORMAT:
            raise KeyError("format")
        if kind is Index and (found := values["format_version"]) > FORMAT_VERSION:
            raise StoreError(
                f"{where} has format version {found}, newer than {FORMAT_VERSION}: upgrade itl-dist"
            )
        return kind.model_validate(values)
    except (ValueError, KeyError, TypeError, ValidationError):
        raise StoreError(f"{where} is damaged, or is not a registry's") from None
