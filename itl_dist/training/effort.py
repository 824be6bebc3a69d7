"""What each value of the setting ``effort`` spends its time on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from itl_dist.settings import EffortName
from itl_dist.training import defaults


@dataclass(frozen=True)
class Effort:
    """How far a fit goes at most. `Amounts` has what follows for a number of rows."""

    search: Literal["quick", "main", "all"]
    """Which directions of the penalty, and which other features, tuning tries."""
    tuning_tol: float
    """The loosest tolerance of a trial's solve."""
    members: int
    """Kernel models in the average, each with different trees and centres."""
    networks: int
    """Networks in the average."""
    training: float
    """A factor on the rows that each network sees."""
    rounds: int
    """The most rounds of trees."""
    least_gain: float
    """Rounds end with the first that lowers the held-out loss by less than this share."""
    round_iterations: int
    """The iterations of L-BFGS after each round."""
    centers: Callable[[int], int]
    """For so many rows, the centres of a smooth part beside trees."""
    tuned_rows: float = 1.0
    """A factor on the rows up to which tuning and averaging go before rounds."""
    forest_trees: int = 100
    """The trees of the forest that many classes, or several targets, share."""
    shared_centers: int = 2048
    """The centres of the smooth kernel that they share."""
    beside_forest: EffortName = "fast"
    """The effort of the training loop beside those two, which take the place of networks."""


EFFORTS: dict[EffortName, Effort] = {
    "fast": Effort("quick", 3e-3, 1, 0, 0, 2, 0.01, 1, lambda rows: 0, 1, 32, 512),
    "normal": Effort("main", 3e-3, 1, 3, 1, 3, 0.004, 2, defaults.centers_beside_trees),
    "thorough": Effort("all", 1e-3, 4, 8, 4, 8, 0.001, 3, defaults.centers, 2, 300, 4096, "normal"),
}
