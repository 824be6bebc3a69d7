"""Every size and threshold that a fit chooses for itself, each with its reason.

They depend on the shape of the data alone. docs/method.md describes their effect.
"""

# The driver's sample.

SAMPLE_ROWS = 1_100_000
SAMPLE_CELLS = 2**25
"""With `SAMPLE_ROWS`, this bounds the driver's memory whatever the size of the source."""
PROBE_ROWS = 4096
"""Enough rows to estimate the features' covariance, which only preconditions the solver."""

# Validation rows.

FEWEST_VALIDATED_ROWS = 10
"""With fewer rows than this, none is held out."""
ENOUGH_VALIDATION_ROWS = 2500
"""Small sets get more folds until this many rows are held out, so that choices are not noise."""
MAX_VALIDATION_ROWS = 100_000
"""More would hardly sharpen the calibration, and are better spent on training."""


def validation_fraction(rows: int) -> float:
    """The share of the rows in one fold."""
    return 0.2 if rows < 20_000 else 0.15 if rows < 100_000 else 0.1


# Trees.

FEWEST_TREE_ROWS = 400
"""On fewer rows, smooth kernels alone do better."""
TREE_ROWS = 600_000
"""The most rows on which the driver grows trees."""
BINS = 255
SPREAD_TREES = 16
TREND_STEPS = 16
"""Periods into which trees may cut time. With more, the last few days decide every forecast."""
MAX_LEAVES = 1023


def leaves(rows: int) -> int:
    """The size of tree that tuning starts from."""
    return MAX_LEAVES if rows >= TREE_ROWS else max(4, int(rows**0.5 / 2))


def spread_leaves(rows: int) -> int:
    """The spread is noisier than the target, so its trees are smaller."""
    return max(4, int(rows**0.5 / 6))


def most_trees(rows: int) -> int:
    """The limit for early stopping. On many rows it is lower, as every tree slows each pass."""
    return 32 if rows < 1000 else 128 if 5000 <= rows < TREE_ROWS else 64


# Smooth kernels.

EMBEDDING_ROWS = 50_000
"""Enough rows to learn each column's scale."""
RIDGE_ROWS = 8000
RIDGE_CENTERS = 320
"""With `RIDGE_ROWS`, the size of the quick ridge fits that choose bandwidth and metric."""


def centers(rows: int) -> int:
    """Fewer on many rows, where dense features take most of the time of a pass."""
    return 512 if rows < 100_000 else 256


# Tuning.

PILOT_ROWS = 24_000
"""The rows on which quick point models compare transforms of the target."""
BOOSTED_PILOT_ROWS = 3000
"""From this size on, the point model is boosted trees and not a ridge fit."""
UNTUNED_SCALE = 0.3
"""The size of a residual, on the standardised target, that is assumed when nothing is tuned."""
TUNING_ROWS = 200_000
"""The most rows in a trial's solve."""
EARLY_STOPPING_ROWS = 20_000
"""The most validation rows on which boosting is watched."""
LINEAR_TRIAL_ROWS = 1000
"""Below this size a linear kernel alone is tried, since it often wins there."""
FULL_SEARCH_ROWS = 10_000
"""Below this size solves are cheap, so the weights of every part are searched."""
SPARSE_FIRST_ROWS = 100_000
"""Above this size, tuning starts without the dense parts, and adds them only if they pay."""
TUNING_TOL = 1e-3

# The final fit.

REFIT_ROWS = 100_000
"""Up to this size, the features are built again from the validation rows too."""
SCARCE_ROWS = 2000
"""Up to this size, that is worth it even where the calibration suffers."""
FINAL_TOL = 3e-4
