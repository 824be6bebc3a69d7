"""Results as Markdown."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def header(title: str, *columns: str) -> None:
    """Start a table. Rows follow as they are measured."""
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    """One line of a table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def geometric_mean(values: Sequence[float] | ArrayLike) -> float:
    """The mean on a logarithmic scale, as ratios need."""
    return float(np.exp(np.mean(np.log(values))))
