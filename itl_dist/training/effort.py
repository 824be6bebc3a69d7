"""What each value of the setting ``effort`` spends its time on."""

from dataclasses import dataclass
from typing import Literal

from itl_dist.settings import EffortName


@dataclass(frozen=True)
class Effort:
    """How far a fit goes. Small sets are tuned and averaged, and large ones grown in rounds."""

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
    round_trees: int
    """The trees of a round on millions of rows."""
    least_gain: float
    """Rounds end with the first that lowers the held-out loss by less than this share."""
    round_iterations: int
    """The iterations of L-BFGS after each round."""
    saves_time_for_networks: bool = False
    """Whether to make up for the networks' time with fewer centres, and rounds on wide tables."""


EFFORTS: dict[EffortName, Effort] = {
    "fast": Effort("quick", 3e-3, 1, 0, 0, 1, 12, 0.01, 1),
    "normal": Effort("main", 3e-3, 1, 2, 1, 3, 10, 0.004, 2, saves_time_for_networks=True),
    "thorough": Effort("all", 1e-3, 4, 8, 4, 8, 16, 0.001, 3),
}
