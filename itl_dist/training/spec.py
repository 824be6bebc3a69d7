"""What to fit: the kernel's parts and the penalty. Settings are the request that it answers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist.data.encoder import Field
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.kernel_model import Penalty
from itl_dist.model.tasks import Task
from itl_dist.settings import Settings, kernel_names
from itl_dist.training.builders import PARTS
from itl_dist.training.builders.base import BuildContext, Part
from itl_dist.training.builders.linear import LinearPart
from itl_dist.training.builders.trend import TrendPart
from itl_dist.training.defaults import LABELS_A_ROW

P = TypeVar("P", bound=Part)


@dataclass(frozen=True)
class Spec:
    """The parts in the order of their features, which has the sparse ones first, and λ, κ, λ_nc.

    λ and κ are zero until they are chosen.
    """

    parts: tuple[Part, ...]
    regularization: float
    smoothing: float
    crossing: float
    dtype: str

    @classmethod
    def of(cls, settings: Settings, task: Task, fields: Sequence[Field], rows: int) -> "Spec":
        """What the settings ask for, with the task's default parts and sizes for the rest."""
        exact = settings.basis == "exact"
        names = [
            name
            for name in task.kernel_parts
            if PARTS[name].suits(fields, rows) and not (exact and _grows_trees(name))
        ]
        names = kernel_names(settings.kernel) if settings.kernel else names
        parts = [_part(name, settings, task, len(names) == 1, rows) for name in names]
        for key, weight in (("kernel_weights", "weight"), ("level_weights", "level_weight")):
            if (given := getattr(settings, key)) is None:
                continue
            if len(given) != len(parts):
                raise InputError(f"{key}: give one for each part of the kernel {'+'.join(names)!r}")
            parts = [
                replace(part, **{weight: value}) for part, value in zip(parts, given, strict=True)
            ]
        if "monotone" not in names and PARTS["monotone"].suits(fields, rows):
            # Dense parts leave out the constrained fields, so every kernel needs this one.
            parts.append(_part("monotone", settings, task, False, rows))
        return cls(
            tuple(sorted(parts, key=lambda part: not part.sparse)),
            settings.regularization or 0.0,
            settings.smoothing or 0.0,
            settings.crossing_penalty,
            "float64" if exact else "float32",
        )

    @property
    def kernel(self) -> str:
        """The parts' names, as the setting ``kernel`` has them."""
        return "+".join(part.name for part in self.parts)

    @property
    def penalty(self) -> Penalty:
        """The penalty, as the solver takes it and a model stores it."""
        weights = tuple(part.weight for part in self.parts)
        level_weights = tuple(part.level_weight for part in self.parts)
        return Penalty(self.regularization, self.smoothing, self.crossing, weights, level_weights)

    def with_penalty(self, penalty: Penalty) -> "Spec":
        """The same parts under another penalty."""
        each = zip(self.parts, penalty.weights, penalty.level_weights, strict=True)
        parts = tuple(
            replace(part, weight=weight, level_weight=level) for part, weight, level in each
        )
        return Spec(parts, penalty.regularization, penalty.smoothing, penalty.crossing, self.dtype)

    def with_settings(self, **changes: Any) -> "Spec":
        """Change some settings, in each part that they act on."""
        parts = (
            replace(part, **{name: changes[name] for name in changes.keys() & part.setting_names()})
            for part in self.parts
        )
        return replace(self, parts=tuple(parts))

    def only(self, keep: Callable[[Part], bool]) -> "Spec":
        """Some of the parts."""
        return replace(self, parts=tuple(filter(keep, self.parts)))

    def cheap_parts(self, linear: bool) -> "Spec":
        """The sparse parts and the trend, and the linear part if asked."""
        kinds = (TrendPart, LinearPart) if linear else TrendPart
        return self.only(lambda part: part.sparse or isinstance(part, kinds))

    def first(self, kind: type[P]) -> P | None:
        """The first part of this kind, if there is one."""
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def build(self, context: BuildContext) -> SumBasis:
        """The features of all parts."""
        return SumBasis(tuple(part.build(context) for part in self.parts), self.dtype)

    def chosen(self) -> dict[str, Any]:
        """Each choice, under the name of the setting that would fix it."""
        by_part = (part.chosen() for part in self.parts)
        return {
            "kernel": self.kernel,
            "kernel_weights": [part.weight for part in self.parts],
            "level_weights": [part.level_weight for part in self.parts],
            **{name: value for chosen in by_part for name, value in chosen.items()},
            "regularization": self.regularization,
            "smoothing": self.smoothing,
        }

    def idle_settings(self, settings: Settings, chosen: Mapping[str, Any]) -> Iterator[Notice]:
        """A notice for each setting that was given and that nothing in this spec reads.

        ``chosen`` has the choices of the fit that lie outside the spec.
        """
        acting = {name for part in self.parts for name in part.setting_names()}
        reasons = {
            name: f"on the kernel {self.kernel!r}"
            for kind in PARTS.values()
            for name in kind.setting_names()
            if name not in acting
        }
        if settings.basis == "exact":
            reasons.pop("basis", None)  # It also sets the precision.
            reasons["n_centers"] = "with basis='exact'"
        if isinstance(settings.anchors, list):
            reasons["n_anchors"] = "with a list of anchors"
        if {settings.level_kernel, settings.bias_kernel} <= {"identity", "none", None}:
            reasons["level_bandwidth"] = "with level_kernel='identity'"
        for name in ("n_rounds", "n_members", "network_share", "network_training"):
            asked, got = getattr(settings, name), chosen.get(name)
            if asked not in (None, 0, 1) and got in (None, 0, 1):
                reasons[name] = "on this task, kernel and these other settings"
        for name, reason in reasons.items():
            if (value := getattr(settings, name)) != getattr(Settings, name):
                template = "{name}={value!r} has no effect {reason}"
                yield Notice.of("idle_setting", template, name=name, value=value, reason=reason)


def _grows_trees(name: str) -> bool:
    return "n_trees" in PARTS[name].setting_names()


def _part(name: str, settings: Settings, task: Task, alone: bool, rows: int) -> Part:
    kind = PARTS[name]
    if _grows_trees(name) and not task.fits_residuals:
        rows //= LABELS_A_ROW
    part = kind(name=name, **{key: getattr(settings, key) for key in kind.setting_names()})
    return replace(
        part.with_defaults(rows, settings.time_column is not None),
        weight=1.0 if alone else task.part_weights.get(name, part.weight),
        # Only the smooth level kernel has a first eigenfunction that stands for the height.
        level_weight=part.level_weight if settings.level_kernel == "smooth" else 1.0,
    )
