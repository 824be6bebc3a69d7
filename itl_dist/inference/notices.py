"""What the user should know about a prediction, as counts that add up over blocks of rows."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from itl_dist._util.errors import ItlWarning


@dataclass(frozen=True)
class Notices:
    """Plain ``texts``, the rows ``dropped`` for having no target, and new categories by column."""

    texts: tuple[str, ...] = ()
    dropped: int = 0
    unseen: Mapping[str, Counter[str]] = field(default_factory=dict)

    def __add__(self, other: "Notices") -> "Notices":
        unseen = dict(self.unseen)
        for name, counts in other.unseen.items():
            unseen[name] = unseen.get(name, Counter()) + counts
        texts = tuple(dict.fromkeys(self.texts + other.texts))
        return Notices(texts, self.dropped + other.dropped, unseen)

    def messages(self) -> list[str]:
        """One sentence for each notice."""
        messages = list(self.texts)
        if self.dropped:
            messages.append(f"{self.dropped:,} rows have no target and were dropped")
        for name, counts in self.unseen.items():
            messages.append(
                f"{describe_unseen(name, counts)}: {counts.total():,} rows read as missing"
            )
        return messages

    def warn(self, stacklevel: int) -> None:
        """Issue each message as an `ItlWarning`. ``stacklevel`` counts from the caller."""
        for message in self.messages():
            warnings.warn(message, ItlWarning, stacklevel=stacklevel + 1)


NO_NOTICES = Notices()


def describe_unseen(column: str, counts: Counter[str]) -> str:
    """Name a column and its most frequent new categories."""
    shown = ", ".join(repr(value) for value, _ in counts.most_common(3))
    return f"column {column!r} has values that training never saw, such as {shown}"
