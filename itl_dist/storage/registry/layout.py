"""What a registry stores. Names and fields here are a format: a new field needs a default.

registry.json               the `Index`, and the only file that ever changes
versions/N/version.json     the `Version`
versions/N/model.zarr       the model
versions/N/seen.bits        which rows were in its data
versions/N/ledger.json      the `Ledger` of its data's batches
versions/N/ledger.keys      with no time column, the batch of each row
versions/N/report.html      the report of its run

A version has seen.bits only if its record has a ``gate_rule``, and a ledger only if it has
``data_checks``. `Registry.seen` and `Registry.ledger` fill in for the files that it lacks.
"""

import json
from typing import Any, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from itl_dist._util.errors import StoreError

FORMAT = "itl-dist-registry"
FORMAT_VERSION = 1
INDEX, RECORD, MODEL = "registry.json", "version.json", "model.zarr"
SEEN, REPORT = "seen.bits", "report.html"
LEDGER, LEDGER_KEYS = "ledger.json", "ledger.keys"

Standing = Literal["served", "held", "overtaken"]
"""Current now or once; stopped by the gate; passed, but another became current first."""


class Stored(BaseModel):
    """Keys from later releases are carried along, so that an earlier one does not erase them."""

    model_config = ConfigDict(extra="allow", ser_json_inf_nan="constants")


class Index(Stored):
    """The versions that exist, and the stack of promotions, whose last is the current version.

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


class Fault(Stored):
    """What is wrong with a ``batch`` of ``rows`` rows, or with the whole source if none is named.

    One that ``may_last`` could be a real change, such as a new level.
    """

    text: str
    column: str | None = None
    batch: str | None = None
    rows: int = 0
    may_last: bool = False


class Figures(Stored):
    """A batch in brief, from a sample. ``level`` is the target's mean size, the rest shares.

    ``negative`` is among nonzero targets, and ``commonest`` among the values that are present.
    ``sizes`` has the median magnitude of each numeric input's nonzero values.
    """

    rows: int
    sampled: int
    repeated: float
    missing: dict[str, float]
    commonest: dict[str, float]
    level: float | None = None
    negative: float | None = None
    sizes: dict[str, float] = Field(default_factory=dict)


class Batch(Stored):
    """A period, or the rows that one run added. It is left out of fits while it has a fault."""

    position: float
    rows: int
    digest: int
    level: float | None = None
    fault: Fault | None = None


class Ledger(Stored):
    """The batches that have been checked, with digests over ``columns``, and the whole ``table``.

    ``width`` is that of a numeric time column's periods. ``key_share`` of the rows have their key
    stored beside the ledger.
    """

    columns: list[str]
    time_column: str | None
    width: float | None
    key_share: float
    batches: list[Batch]
    table: Figures


class DataChecks(Stored):
    """The ``faults`` that a run found, and the batches that stay ``left_out`` from earlier runs.

    If the source was ``rewritten``, the version's ledger counts only once it is promoted.
    ``newest`` is the last period that the version learned from.
    """

    faults: list[Fault] = Field(default_factory=list)
    left_out: list[Fault] = Field(default_factory=list)
    rewritten: bool = False
    newest: float | None = None


class Version(Stored):
    """How a model came to be. ``scores`` are the model's and its parent's on the gate's rows."""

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
    data_checks: DataChecks | None = None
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
    except (ValueError, KeyError, TypeError):
        raise StoreError(f"{where} is damaged, or is not a registry's") from None
