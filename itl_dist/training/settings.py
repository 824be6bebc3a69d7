"""The settings that every family shares, as estimator arguments and as config keys."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from itl_dist._util.errors import InputError
from itl_dist.training.builders import PARTS
from itl_dist.training.builders.metric import Metric
from itl_dist.training.builders.smooth import BasisName
from itl_dist.training.effort import EffortName


def kernel_names(kernel: str) -> list[str]:
    """The parts of a sum such as ``"partition+laplace"``, in the order written."""
    return [name.strip() for name in kernel.split("+")]


def _check_kernel(kernel: str) -> str:
    names = kernel_names(kernel)
    if len(set(names)) < len(names) or not set(names) <= PARTS.keys():
        raise ValueError(f"join distinct names with '+', from: {', '.join(PARTS)}")
    return kernel


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
QuadratureName = Literal["grid", "gauss-legendre", "sobol", "monte-carlo"]


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    """A setting left at None is chosen from the training rows. docs/reference.md has each one."""

    kernel: Annotated[str, AfterValidator(_check_kernel)] | None = None
    kernel_weights: list[Positive] | None = None
    basis: BasisName = "nystrom"
    n_centers: Annotated[int, Field(ge=1)] | None = None
    bandwidth: Positive | None = None
    metric: Metric | None = None
    n_trees: Annotated[int, Field(ge=1, le=10_000)] | None = None
    n_leaves: Annotated[int, Field(ge=2, le=32_768)] | None = None
    trend_steps: Annotated[int, Field(ge=1, le=1000)] | None = None

    effort: EffortName = "normal"
    n_rounds: Annotated[int, Field(ge=1, le=100)] | None = None
    n_members: Annotated[int, Field(ge=1, le=32)] | None = None
    network_share: Annotated[float, Field(ge=0, lt=1)] | None = None

    regularization: Positive | None = None
    smoothing: Positive | None = None
    crossing_penalty: NotNegative = 0.0

    anchors: QuadratureName | list[float] | None = None
    anchor_weights: list[Positive] | None = None
    n_anchors: Annotated[int, Field(ge=1, le=512)] = 24
    level_kernel: Literal["smooth", "gaussian", "identity"] = "smooth"
    level_bandwidth: Positive | None = None
    level_weights: list[Positive] | None = None
    bias_kernel: Literal["smooth", "gaussian", "identity", "none"] | None = None

    calibration: bool = True
    validation_fraction: Annotated[float, Field(ge=0, le=0.5)] | None = None
    time_column: str | int | None = None
    group_column: str | int | None = None

    max_iter: Annotated[int, Field(ge=1)] = 500
    tol: NotNegative | None = None
    time_budget: Positive | None = None
    unseen: Literal["missing", "error"] = "missing"
    n_jobs: Annotated[int, Field(ge=-1)] | None = None
    random_state: Annotated[int, Field(ge=0, lt=2**63)] | None = 0

    @property
    def kernel_is_free(self) -> bool:
        """Whether the parts of the kernel are left to the fit."""
        return self.kernel is None and self.kernel_weights is None and self.level_weights is None

    @property
    def is_recorded(self) -> bool:
        """Whether the kernel is that of an earlier fit's ``summary_["chosen"]``."""
        return self.kernel is not None and (self.n_members or self.n_rounds) is not None


def checked(owner: type, values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Plain Python values that fit the annotations of ``owner``, or an error naming the key."""
    adapters, out = _adapters(owner), {}
    for name, value in values.items():
        if name not in adapters:
            raise InputError(f"{prefix}{name}: no such setting; there are: {', '.join(adapters)}")
        plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        try:
            out[name] = adapters[name].validate_python(plain)
        except ValidationError as error:
            reasons = dict.fromkeys(e["msg"].removeprefix("Value error, ") for e in error.errors())
            raise InputError(f"{prefix}{name}={value!r}: {', or: '.join(reasons)}") from None
    return out


@functools.cache
def _adapters(owner: type) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(owner, include_extras=True)
    return {name: TypeAdapter(hints[name]) for name in inspect.signature(owner).parameters}
