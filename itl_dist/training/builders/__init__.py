"""The parts of a kernel, each with the code that builds its features."""

from itl_dist._util.errors import InputError
from itl_dist.settings import kernel_names
from itl_dist.training.builders import category, isolation, linear, monotone, smooth, trees, trend
from itl_dist.training.builders.base import Part

PARTS: dict[str, type[Part]] = {
    "partition": trees.PartitionPart,
    "spread": trees.SpreadPart,
    "category": category.CategoryPart,
    "monotone": monotone.MonotonePart,
    "laplace": smooth.SmoothPart,
    "gaussian": smooth.SmoothPart,
    "matern": smooth.SmoothPart,
    "chi2": smooth.SmoothPart,
    "isolation": isolation.IsolationPart,
    "linear": linear.LinearPart,
    "trend": trend.TrendPart,
}
"""Each name that the setting ``kernel`` takes."""


def check_kernel(kernel: str | None, key: str = "kernel") -> None:
    """Refuse a sum of parts that are unknown or repeated. Errors call the setting ``key``."""
    names = [] if kernel is None else kernel_names(kernel)
    if len(set(names)) < len(names) or not set(names) <= PARTS.keys():
        raise InputError(
            f"{key}={kernel!r}: join distinct names with '+', from: {', '.join(PARTS)}"
        )
