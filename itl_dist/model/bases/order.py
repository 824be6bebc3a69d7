"""What a basis says of its leaves, if answers must rise or fall with some of its fields."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from itl_dist._util.records import Array


@dataclass(frozen=True)
class LeafOrder:
    """``pairs`` (E, 2) of a lower and a higher leaf, sorted as `itl_dist.compute.order` needs.

    ``stiffness`` (E, 2) says what resists a difference within a pair: a share of the rows, and the
    precision of the prior. ``shares`` has each leaf's share of the rows.
    """

    pairs: Array
    stiffness: Array
    shares: Array


@runtime_checkable
class Ordered(Protocol):
    """A sparse basis that can keep order in the fields that have a sign."""

    @property
    def constrained(self) -> bool:
        """Whether any field has a sign."""

    def order(self) -> LeafOrder:
        """The pairs that, if each is in order, put the basis's whole function in order."""
