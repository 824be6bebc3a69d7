"""The settings that every family shares, as estimator arguments and as config keys."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from itl_dist._util.errors import InputError

BasisName = Literal["nystrom", "exact", "fourier"]
EffortName = Literal["fast", "normal", "thorough"]
Metric = Literal["learned", "rank", "standard", "raw"]


def kernel_names(kernel: str) -> list[str]:
    """The parts of a sum such as ``"partition+laplace"``, in the order written."""
    return [name.strip() for name in kernel.split("+")]


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
QuadratureName = Literal["grid", "gauss-legendre", "sobol", "monte-carlo"]


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    """The keyword arguments of every estimator, which are also the keys of a config's ``model``.

    A setting left at None is chosen from the training rows, unless its entry says otherwise.
    A fit that is given ``kernel``, ``kernel_weights``, ``level_weights`` or ``n_trees`` has
    rounds, further members or a network only if the settings for those ask for them.

    Parameters
    ----------
    effort : {"normal", "fast", "thorough"}
        How far tuning, averaging and rounds go.
    time_column : str or int
        Hold out the newest rows by this column. By default, random rows are held out.
    group_column : str or int
        Hold out whole groups of this column, which is then not an input.
    validation_fraction : float
        The share of rows in a fold, up to 0.5. 0 turns off tuning and calibration.
    calibration : bool
        Whether to calibrate on the held-out rows.
    time_budget : float
        Seconds after which trees, tuning and the solver stop; no limit by default. The rows are
        always read, and a few passes made. The model then depends on the machine's speed.
    unseen : {"missing", "error"}
        Whether a new category is read as missing, and counted in a notice, or is refused.
    n_jobs : int
        Threads, which a config's local workers share; all cores by default. It never changes
        the model.
    random_state : int
        The seed, or None for a fresh one.
    kernel : str
        Parts joined by "+", from partition, spread, category, laplace, gaussian, matern, chi2,
        linear, trend and, for level sets, isolation. ``monotonic_cst`` adds the part monotone.
    kernel_weights : list of float
        One weight for each part, in the same order. In rounds, a tree part's is an upper limit.
    basis : {"nystrom", "exact", "fourier"}
        The features of the smooth parts. "exact" makes every row a centre.
    n_centers : int
        Centres or Fourier features: 512, falling to 256 between 50,000 and 200,000 rows.
    bandwidth : float
        The length scale of the smooth parts, under ``metric``.
    metric : str
        Columns as they are ("raw"), standardised ("standard"), blended with their ranks
        ("rank"), or the last of these under a learned linear map ("learned").
    n_trees, n_leaves : int
        The size of the partition part.
    trend_steps : int
        The most periods into which trees may cut time. 1 hides the trend from them.
    n_rounds : int
        Grow the tree parts in this many rounds of ``n_trees`` each. By default, a large set has
        rounds until the held-out loss stops improving.
    n_members : int
        Average this many kernel models, each with different trees and centres.
    network_share : float
        The networks' share of the average, from 0 for no network to 1 for nothing else. A round
        that follows them may weigh them again.
    network_training : float
        Train the networks this many times as long as at first. By default they go on for longer
        the more they have lowered the held-out loss.
    regularization : float
        λ, the weight of the squared norm.
    smoothing : float
        κ, the width over which the loss's corner is rounded, on the standardised target.
    crossing_penalty : float
        λ_nc. It slows each pass, and rearrangement keeps answers in order without it.
    anchors : list of float or str
        The levels at which the loss is integrated, or a rule: "sobol", "gauss-legendre", "grid"
        or "monte-carlo". By default they are evenly spaced on the warped scale z.
    anchor_weights : list of float
        Weights for a list of anchors; equal by default.
    n_anchors : int
        The number of anchors, up to 512.
    level_kernel : {"smooth", "gaussian", "identity"}
        k_Θ. "smooth" is constant + linear + Gaussian on z. The others act on θ.
    level_bandwidth : float
        The length scale of k_Θ; by default a fifth of the range.
    level_weights : list of float
        For each part, how far it may change a curve's shape as well as its height.
    bias_kernel : str
        The kernel of b(θ): "none", or a kind of ``level_kernel``, by default the same one.
    max_iter : int
        The most iterations of one solve.
    tol : float
        The last solve stops when an iteration's relative gain is below this; 0.0003 by default.
    """

    kernel: str | None = None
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
    network_share: Annotated[float, Field(ge=0, le=1)] | None = None
    network_training: Annotated[float, Field(ge=1, le=100)] | None = None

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
