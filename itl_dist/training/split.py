"""What follows for training from the way in which rows are held out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Split:
    """The choices that differ when a model is for later times than its rows'."""

    by_time: bool
    """Whether the newest rows are held out, and the target is to be predicted after them."""
    leaf_rows: int
    """The fewest rows in a leaf of a round's trees."""
    row_worth: float
    """What a row counts for, where more rows move a fit from averaging to rounds."""
    round_tree_weight: float
    """A factor on the tree parts' weights, which in rounds are limits that held-out rows lower."""
    most_network_training: float
    """The largest factor by which the effort may lengthen a network's training."""


AT_RANDOM = Split(
    by_time=False,
    leaf_rows=10,
    row_worth=1.0,
    round_tree_weight=30.0,
    most_network_training=float("inf"),
)
"""Single rows or whole groups, drawn by chance."""

BY_TIME = Split(
    by_time=True,
    leaf_rows=150,
    row_worth=0.5,
    round_tree_weight=1.0,
    most_network_training=1,
)
"""Rows that are close in time share their errors, which a close fit would learn."""
