"""The columns that a fitted model expects, and how a table's columns are matched to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from itl_dist._util.errors import InputError
from itl_dist.data.columns import match_columns
from itl_dist.model.fitted import Fitted

F = TypeVar("F", bound=Fitted)


@dataclass(frozen=True)
class Schema:
    """A typed view of what a model's ``summary`` stores about its columns.

    ``columns`` are all that X had in training, in order, and ``inputs`` are those that the model
    reads: a column of groups or of censoring is only among the first. Unless ``named``, they are
    "0", "1" and so on. ``missing`` holds the user's words for a missing value, and ``unseen`` says
    what to do with a category that training never saw.
    """

    columns: tuple[str, ...]
    inputs: tuple[str, ...]
    named: bool
    targets: tuple[str, ...]
    weight: str | None
    time_column: str | None
    missing: tuple[str, ...]
    unseen: Literal["missing", "error"]

    @classmethod
    def of(cls, model: Fitted) -> "Schema":
        """The schema of a model that was loaded, or has been through `with_schema`."""
        summary, settings = model.summary, model.summary["settings"]
        time_column = settings.get("time_column")
        return cls(
            columns=tuple(summary["columns"]),
            inputs=tuple(model.inputs.names),
            named=summary["named_columns"],
            targets=tuple(summary.get("targets") or filter(None, [summary["target"]])),
            weight=summary["weight"],
            time_column=None if time_column is None else str(time_column),
            missing=tuple(summary.get("missing", ())),
            unseen=settings.get("unseen", "missing"),
        )

    @property
    def target(self) -> str | None:
        """The target, or the first of several."""
        return self.targets[0] if self.targets else None

    def match(self, given: Sequence[str], named: bool, model_name: str) -> list[str]:
        """The name in ``given`` of each input: by name if both sides have names, else by position.

        ``named`` says whether the given names are the user's. ``model_name`` is for errors.
        """
        if named and (self.columns[0] != "0" or set(self.columns) <= set(given)):
            return match_columns(given, self.inputs)
        if len(given) == len(self.inputs):
            return list(given)
        if len(given) != len(self.columns):
            # scikit-learn's estimator checks ask for these very words.
            raise InputError(
                f"X has {len(given)} features, but {model_name} is expecting "
                f"{len(self.columns)} features as input"
            )
        by_position = dict(zip(self.columns, given, strict=True))
        return [by_position[name] for name in self.inputs]


def with_schema(
    model: F,
    columns: Sequence[str],
    named: bool,
    settings: Mapping[str, Any],
    missing: Sequence[str] | None = None,
) -> F:
    """A newly fitted model, with all that `Schema.of` reads. ``settings`` are those of the fit."""
    stored = {"columns": list(columns), "named_columns": named, "settings": dict(settings)}
    words = {} if missing is None else {"missing": list(missing)}
    return model.with_summary(model.summary | words | stored)
