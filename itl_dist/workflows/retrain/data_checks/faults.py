"""How a batch can differ from sound ones. Each limit widens with what the sound ones have shown."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from itl_dist.storage.registry.layout import Fault, Figures
from itl_dist.training.sampling.input_changes import FEWEST_REFERENCES, Change

ROWS_FACTOR = 1.4
"""A change in the count of rows within this factor is no fault."""
LASTING_FACTOR = 5.0
"""A larger change of level is more likely one of units, so only a person can accept it."""

_CHANCE = 1e-4
_SHARE_MARGIN = 0.4
_RARE = 0.01
_LONGEST_GAP = 10


def content_faults(batch: Figures, sound: Sequence[Figures], target: str | None) -> Iterator[Fault]:
    """Missing values, constant columns, copies and signs. The last of ``sound`` is the newest."""
    for name in sorted(batch.missing, key=lambda name: name != target):
        shares = [figures.missing[name] for figures in sound if name in figures.missing]
        if _far_above(batch.missing[name], batch.sampled, shares, sound):
            text = f"is missing in {batch.missing[name]:.0%} of the rows"
            yield Fault(column=name, text=f"{text}, against {np.mean(shares):.0%} before")
        usual = np.array([figures.commonest.get(name, 1.0) for figures in sound])
        present = batch.sampled * (1 - batch.missing[name])
        varied = usual[-1] < 1 and (usual == 1).mean() <= 2 * _RARE
        # An input such as the depth of snow comes close to one value before it reaches it.
        chance = (usual.mean() if name == target else max(usual.mean(), usual[-1])) ** (present - 1)
        if batch.commonest.get(name) == 1 and varied and chance < _CHANCE:
            value = "is 0" if name == target and batch.level == 0 else "has the same value"
            yield Fault(column=name, text=f"{value} in every row")
    if _far_above(batch.repeated, batch.sampled, [figures.repeated for figures in sound], sound):
        yield Fault(text=f"{batch.repeated:.0%} of the rows repeat another in every column")
    signs = [figures.negative for figures in sound if figures.negative is not None]
    if batch.negative is not None and signs and batch.level:
        for word, share, shares in (
            ("negative", batch.negative, signs),
            ("positive", 1 - batch.negative, [1 - share for share in signs]),
        ):
            if _far_above(share, batch.sampled, shares, sound):
                text = f"is {word} in {share:.0%} of its nonzero values"
                yield Fault(column=target, text=f"{text}, against {np.mean(shares):.0%} before")


def _far_above(share: float, rows: int, shares: list[float], sound: Sequence[Figures]) -> bool:
    """Whether a share is well on the way from the highest usual one to 1, and not by chance."""
    if not shares or share <= _SHARE_MARGIN:
        return False
    high = max(float(np.quantile(shares, 1 - _RARE)), shares[-1])
    rate = min(float(np.mean(shares)) + 1 / sum(figures.sampled for figures in sound), 1.0)
    beyond = share > high + _SHARE_MARGIN * (1 - high)
    return beyond and bool(binom.sf(round(share * rows) - 1, rows, rate) < _CHANCE)


@dataclass(frozen=True)
class BatchHistory:
    """A positive figure of the sound batches, such as their size, and the bounds on its changes.

    A change is the log ratio to the nearest of what the neighbours suggest. Those are the three
    closest batches a whole number of ``season`` periods away, and the closest of them times the
    latest batch's change, which lets a new level carry on once it is accepted.
    """

    values: dict[float, float]
    season: int
    offset: float
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def of(cls, values: Mapping[float, float], season: int, least: float) -> "BatchHistory":
        """Set the bounds well outside the usual changes, and outside the factor ``least``."""
        # The offset keeps the ratios of zeros finite.
        offset = 1e-3 * float(np.mean([*values.values()] or [0])) or 1e-300
        history, changes = cls({}, season, offset), []
        for position, value in sorted(values.items()):
            if expected := history.expected(position, value):
                changes.append(math.log((value + offset) / expected))
            history.values[position] = value
        if len(changes) < FEWEST_REFERENCES - 1:
            bound = math.log(LASTING_FACTOR)
            return cls(history.values, season, offset, (-bound, bound))
        low, high = np.quantile(changes, [_RARE, 1 - _RARE]) * (1.5 + 10 / len(changes))
        # A few batches may have varied one way only, so both bounds get the same minimum.
        floor = max(math.log(least), 8 * float(np.quantile(np.abs(changes), 0.75)))
        return cls(history.values, season, offset, (min(low, -floor), max(high, floor)))

    def expected(self, position: float, value: float, also: Sequence[float] = ()) -> float | None:
        """Of the values that the neighbours suggest, and those in ``also``, the nearest."""
        peers = self._peers(position)
        suggested = [known + self.offset for known in (*peers, *also)]
        latest = max((known for known in self.values if known < position), default=None)
        if self.season > 1 and peers and latest is not None and (before := self._peers(latest)):
            suggested.append(
                suggested[0] * (self.values[latest] + self.offset) / (before[0] + self.offset)
            )
        return min(
            suggested, key=lambda known: abs(math.log((value + self.offset) / known)), default=None
        )

    def unusual(self, position: float, value: float, also: Sequence[float] = ()) -> float | None:
        """The ratio of a value to the expected one, if it is out of bounds."""
        if (expected := self.expected(position, value, also)) is None:
            return None
        change = math.log((value + self.offset) / expected)
        if self.bounds[0] <= change <= self.bounds[1]:
            return None
        return value / max(expected - self.offset, self.offset)

    def _peers(self, position: float) -> list[float]:
        others = [
            known
            for known in self.values
            if known != position and (known - position) % self.season == 0
        ]
        return [self.values[known] for known in sorted(others, key=lambda k: abs(k - position))[:3]]


def level_fault(column: str | None, ratio: float) -> Fault:
    """The fault of a column whose size is ``ratio`` times the usual."""
    may_last = 1 / LASTING_FACTOR <= ratio <= LASTING_FACTOR
    text = f"is {ratio:.3g} times its usual size"
    return Fault(column=column, text=text, may_last=may_last)


def input_fault(column: str, change: Change) -> Fault:
    """The fault of an input whose units or level have changed."""
    return Fault(column=column, text=change.text, may_last=change.factor <= LASTING_FACTOR)


def rows_fault(rows: int, ratio: float) -> Fault:
    """The fault of a batch with ``ratio`` times the usual rows."""
    text = f"every column has {rows:,} rows, where about {rows / ratio:,.0f} are usual"
    return Fault(text=text, may_last=True)


def longest_gap(positions: Sequence[float]) -> float:
    """The most periods that may lie between a batch and the nearest sound one."""
    return max(3 * float(np.diff(sorted(positions)).max(initial=0)), _LONGEST_GAP)


def agreement_fault(
    target: str | None, found: tuple[float, int], usual: Sequence[float]
) -> Fault | None:
    """The fault of targets whose rank correlation with the answers has nearly vanished."""
    if len(usual) < FEWEST_REFERENCES:
        return None
    (value, rows), (low, typical) = found, np.clip(np.quantile(usual, [0.05, 0.5]), -0.999, 0.999)
    # Fisher's transform of a correlation has the standard error 1 / √(n − 3).
    noise = 2.5 / math.sqrt(rows - 3)
    lost = min(typical / 2, max(noise, typical / 4))
    if value >= min(lost, math.tanh(math.atanh(low) - noise)):
        return None
    text = f"no longer follows the inputs: its rank correlation with them is {value:.2f}"
    return Fault(column=target, text=f"{text}, against {typical:.2f} before")
