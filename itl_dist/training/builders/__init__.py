"""The parts of a kernel, each with the code that builds its features."""

from itl_dist.training.builders import category, isolation, linear, smooth, trees, trend
from itl_dist.training.builders.base import Part

PARTS: dict[str, type[Part]] = {
    "partition": trees.PartitionPart,
    "spread": trees.SpreadPart,
    "category": category.CategoryPart,
    "laplace": smooth.SmoothPart,
    "gaussian": smooth.SmoothPart,
    "matern": smooth.SmoothPart,
    "chi2": smooth.SmoothPart,
    "isolation": isolation.IsolationPart,
    "linear": linear.LinearPart,
    "trend": trend.TrendPart,
}
"""Each name that the setting ``kernel`` takes."""
