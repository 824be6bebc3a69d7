"""How much work a request asks for, and the most of each kind that one may."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from itl_dist.estimators.answers import Work
from itl_dist.inference.shapley import ORDERS
from itl_dist.model.fitted import Fitted
from itl_dist.serving.request import too_large

LIMITS: dict[Work, tuple[int, str]] = {
    "answers": (1_000_000, "rows times columns"),
    "integrals": (100_000, "rows times columns"),
    "explanations": (50_000, "rows times inputs times permutations"),
    "scenarios": (20_000_000, "rows times samples"),
}
_SMALL = 0.01
"""A request within this share of its limit takes about a tenth of a second at most."""
_BACKGROUND_ROWS = 64
"""Those of a model's own background. Each time as many that a request gives count again."""


@dataclass(frozen=True)
class Size:
    """The ``count`` of some kind of ``work`` that a request asks for, which is within the limit."""

    work: Work
    count: int

    @classmethod
    def of(cls, work: Work, model: Fitted, arguments: Mapping[str, Any], columns: int) -> "Size":
        """The size of a request for so many columns, or an error if it is too large."""
        rows, each = len(arguments.get("rows") or ()), columns
        if work == "explanations":
            each = len(model.inputs.names) * arguments.get("n_permutations", ORDERS)
            each *= len(model.models) * -(
                -len(arguments.get("background") or [0]) // _BACKGROUND_ROWS
            )
        elif work == "scenarios":  # A row of a plan stands for a whole horizon.
            rows = len(arguments.get("plan", ())) * getattr(model, "horizon", 1) or rows
            each = arguments["n_samples"]
        limit, meaning = LIMITS[work]
        if rows * each > limit:
            raise too_large(limit, f"{work} ({meaning})")
        return cls(work, rows * each)

    @property
    def is_small(self) -> bool:
        """Whether it is far below its limit."""
        return self.count <= _SMALL * LIMITS[self.work][0]

    @property
    def is_instant(self) -> bool:
        """Whether it may hold up the event loop."""
        return self.is_small and self.work == "answers"

    @property
    def is_costly(self) -> bool:
        """Whether it must wait its turn among the long requests."""
        return not self.is_small and self.work != "answers"
