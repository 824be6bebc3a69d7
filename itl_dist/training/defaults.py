"""Every size and threshold that a fit chooses for itself, each with its reason.

They depend on the shape of the data alone. docs/background/method.md describes their effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.backpropagation import MICRO_BATCH
from itl_dist.data.encoder import Field

# The driver's sample.

SAMPLE_ROWS = 1_100_000
SAMPLE_CELLS = 2**25
"""With `SAMPLE_ROWS`, this bounds the driver's memory whatever the size of the source."""
PROBE_ROWS = 4096
"""Enough rows to estimate the features' covariance, which only preconditions the solver."""

# Counted rows.

PIECES = 2**18
"""Counted rows are cut into at most this many pieces in all, unless `FOLD_PIECES` needs more."""
FOLD_PIECES = 10
"""A large count has a multiple of this many pieces, so that a fold of a tenth gets its share."""
EXACT_PIECES = 2**11
"""The limit under the exact basis, in which every piece is a centre."""

# Validation rows.

FEWEST_VALIDATED_ROWS = 10
"""With fewer rows than this, none is held out."""
MAX_VALIDATION_ROWS = 100_000
"""More would hardly sharpen the calibration, and are better spent on training."""


def enough_validation_rows(fields: int) -> int:
    """Folds are added until so many rows are held out. Each costs more on a wide table."""
    return int(np.clip(250_000 // fields, 750, 2500))


def validation_fraction(rows: int) -> float:
    """The share of the rows in one fold."""
    return min(max(0.2 * (12_500 / rows) ** 0.3, 0.1), 0.2)


# Trees.

FEWEST_TREE_ROWS = 400
"""On fewer rows, smooth kernels alone do better."""
LABELS_A_ROW = 4
"""A class label says less than a number does, so trees are sized as if for fewer rows."""
LABEL_RIDGE = 3.0
"""On a leaf's log-odds. Without it, small pure leaves take most of the splits."""
BINS = 255
TIME_BINS = 1023
"""Where rows are held out from among the others, single days have effects that carry over."""
BINNED_ROWS = 200_000
SPREAD_TREES = 16
TREND_STEPS = 16
"""Periods into which trees may cut time. With more, the last few days decide every forecast."""
TREND_GAIN = 0.03
"""The newest rows are one draw of the future, so trees that see time must gain this much there."""
MAX_LEAVES = 1023


def tree_rows(fields: int) -> int:
    """The most rows on which the driver grows trees."""
    return int(np.clip(2**24 / fields, 50_000, 400_000))


def bins(rows: int, fields: int) -> int:
    """On a wide table of few rows, the search over all bins is most of a tree's time."""
    return int(np.clip(2**13 / fields * max(rows / 2000, 1) ** 0.5, 16, BINS))


def leaves(rows: int) -> int:
    """The size of tree that tuning starts from."""
    return min(max(int(rows**0.5 / 2 * max(rows / 50_000, 1) ** 0.25), 4), MAX_LEAVES)


def leaves_for_signal(most: int, explained: float) -> int:
    """Where trees explain only a small share of the variance, most of their splits are noise."""
    return max(int(most * np.clip(explained / 0.2, 0, 1) ** 2), 16)


def spread_leaves(rows: int) -> int:
    """The spread is noisier than the target, so its trees are smaller."""
    return max(4, int(rows**0.5 / 6))


def most_trees(rows: int) -> int:
    """The limit for early stopping."""
    return min(max(int(1.5 * rows**0.5), 32), 128)


def trees_for_outputs(trees: int, outputs: int) -> int:
    """Each class has its own trees, but every leaf gets a value for all, so few more are needed."""
    return int(trees * min(outputs**0.5, 2))


def leaves_for_outputs(trees: int, outputs: int) -> int:
    """The most leaves of a tree, so that all trees have some four million values between them."""
    return max(2**22 // (max(trees, outputs) * max(outputs, 8)), 4)


# Smooth kernels.

EMBEDDING_ROWS = 50_000
"""Enough rows to learn each column's scale."""
RIDGE_ROWS = 8000
RIDGE_CENTERS = 320
"""With `RIDGE_ROWS`, the size of the quick ridge fits that choose bandwidth and metric."""


DENSE_FIELDS = 64
"""Of a wider table, a default kernel's dense parts see only the fields that say most."""


FEWEST_CENTERS = 24


def centers(rows: int) -> int:
    """Fewer on many rows, where dense features take most of the time of a pass."""
    return min(max(8 * int(64 * (50_000 / rows) ** 0.5), 256), 512)


def centers_beside_trees(rows: int) -> int:
    """The more rows, the more of the detail the trees and networks take."""
    return int(np.clip(512 * 4000 // rows, 96, 512))


# Rounds.

ROUND_STEP = 3.0
"""The sum of the learning rates of a round's trees, which takes them most of the way."""
ROUND_TOL = 3e-3
"""Solving further than this fits the training rows more closely, and the others no better."""
PRUNED_SHARE = 1e-3
"""The share of all splits' effects that pruning may drop."""
_JOB_ROWS, _JOB_CELLS = 300_000, 2**23


def round_leaves(rows: int) -> int:
    """The most leaves of a round's trees. Held-out rows cut them back where that is too many."""
    return int(np.clip(rows / np.clip(2e8 / rows, 200, 400), leaves(rows), 12_288))


def tree_jobs(rows: int, fields: int) -> tuple[int, float]:
    """How many jobs grow a round's trees side by side, and the share of rows that they take."""
    most = min(_JOB_ROWS, _JOB_CELLS / fields)
    jobs = int(np.clip(2 ** round(np.log2(rows / most)), 2, 16))
    return jobs, min(jobs * most / rows, 1.0)


# Networks.

FEWEST_NETWORK_ROWS = 1000
"""On fewer rows a network seldom adds to the smooth kernel."""
TIME_DETAIL = 8
"""Time has effects at every scale, so its embedding has this many times the knots and bends."""
FEW_FIELDS = 16
"""A network also takes the numbers of a wider table as they are, at a sixteenth of the cost."""


def embedded_fields(fields: Sequence[Field]) -> int:
    """An embedding costs a quarter of a hidden layer, and the wider a table, the less each adds."""
    numbers = sum(not field.categories for field in fields)
    embedded = max(48 * 48 // max(numbers, 48), FEW_FIELDS)
    return min(embedded + len(fields) - numbers, 48)


@dataclass(frozen=True)
class NetworkDesign:
    """A network's sizes, and how it is trained.

    A number's embedding has ``knots`` knots, and is correlated over 1 / ``bends`` of them.
    ``roughness`` is the size of its random start. The learning rates of the table and of the
    hidden layers' matrices are ``table_rate`` and ``matrix_rate`` times ``rate``.
    """

    epochs: float
    batch: int
    width: int
    depth: int
    knots: int
    bends: float
    roughness: float
    rate: float
    table_rate: float
    matrix_rate: float
    decay: float
    table_decay: float
    dropout: float


def network_design(rows: int, training: float, number: int, labels: bool) -> NetworkDesign:
    """More rows bear finer detail and need less regularisation. Every other network has less.

    Class ``labels`` are soon learned by heart, so they need much more.
    """
    many = float(np.clip(np.log10(rows / (LABELS_A_ROW if labels else 1) / 30_000) / 1.5, 0, 1))

    def between(few_rows: float, many_rows: float) -> float:
        return float(few_rows * (many_rows / few_rows) ** many)

    cautious = number % 2 == 0
    epochs = 13 * min((30_000 / rows) ** 0.46, (rows / 30_000) ** 0.15)
    epochs *= training ** (many if cautious or labels else max(many, 0.5))
    return NetworkDesign(
        epochs=epochs,
        batch=_batch(np.clip(rows / 50, 32, between(256, 1024))),
        width=16 * round(np.clip(4 * (epochs * rows / 6e6) ** 0.3, 4, 8)),
        depth=3,
        knots=int(np.clip(96 * (rows / 1e5) ** 0.25, 48, 192)),
        bends=between(6, 20),
        roughness=between(0.2, 0.5),
        rate=between(5e-3, 3e-3),
        table_rate=8.0,
        matrix_rate=between(0.3, 0.6),
        decay=between((0.5 if cautious else 0.25) * (3 if labels else 1), 0.05),
        table_decay=between(0.05, 0.005),
        dropout=(0.2 if labels else 0.05 * cautious) * (1 - many),
    )


def _batch(rows: float) -> int:
    """The nearest number of rows that makes whole micro-batches."""
    unit = 4 if rows < MICRO_BATCH else MICRO_BATCH
    return unit * round(rows / unit)


def replicas(steps: float) -> int:
    """Copies of a network that share so many steps. Each needs some thousands in a row."""
    return int(np.clip(2 ** np.floor(np.log2(steps / 5000)), 1, 64))


SPAN_STEPS = 300


def spans(epochs: float, epoch_steps: float) -> Array:
    """The ends of the spans of a network's training, as shares of it. None is over an epoch.

    After each, its state is kept and replicas are averaged. At first those drift apart quickly.
    """
    times = [0.0]
    while times[-1] < epochs * epoch_steps:
        times.append(times[-1] + min(max(times[-1] / 3, 50), SPAN_STEPS, epoch_steps))
    return np.array(times) / times[-1]


def network_training(gain: float, rows: int, by_time: bool) -> float:
    """A network that has lowered the loss by this share is far from done, and trains on.

    The more rows, the more that costs, and the more it must have gained.
    """
    more = 0 if by_time else min(20 * (gain - 0.06) * min(1e5 / rows, 1) ** 0.35, 1.5)
    return 1 + round(more, 1) if more >= 0.4 else 1.0


def last_course(held_share: float) -> float:
    """The share of its training for which a network goes on, once it may see the held-out rows."""
    return 2 * held_share


LAST_RATE = 0.5


# Tuning.

BOOSTED_PILOT_ROWS = 3000
"""From this size on, the point model is boosted trees and not a ridge fit."""
UNTUNED_SCALE = 0.3
"""The size of a residual, on the standardised target, that is assumed when nothing is tuned."""
TUNING_ROWS = 200_000
"""The most rows in a trial's solve."""
JUDGED_ROWS = 22_500
"""The most held-out rows that judge each step. Calibration has them all."""
LINEAR_TRIAL_ROWS = 1000
"""Below this size a linear kernel alone is tried, since it often wins there."""
FULL_SEARCH_ROWS = 10_000
"""Below this size solves are cheap, so the weights of every part are searched."""
QUICK_SEARCH_ROWS = 3000
"""Below this size, even the least effort can afford the main directions of the search."""
TUNING_TOL = 1e-3


def pilot_rows(fields: int) -> int:
    """The rows on which quick point models compare transforms of the target."""
    return int(np.clip(2**20 / fields, 12_000, 24_000))


def tuning_tol(rows: int, loosest: float) -> float:
    """On few rows solves are cheap, and an early stop would blur the choice of λ."""
    return float(np.clip(TUNING_TOL * rows / 4000, TUNING_TOL, loosest))


# The final fit.

SCARCE_ROWS = 2000
"""Up to this size, features are built again from all rows even where the calibration suffers."""
FINAL_TOL = 3e-4
