"""The held-out loss after each step by which a model grew."""

from dataclasses import dataclass, field
from typing import Any

from itl_dist._util.progress import Monitor


@dataclass(frozen=True)
class History:
    """Tells the monitor of each round, and keeps them all for the model's summary."""

    monitor: Monitor
    rounds: list[dict[str, Any]] = field(default_factory=list)

    def add(self, adds: str, features: int, loss: float, kept: bool = True) -> None:
        """Note a round that added trees, a network or a member, for so many features in all."""
        number = len(self.rounds) + 1
        self.rounds.append(
            {"round": number, "adds": adds, "features": features, "loss": loss, "kept": kept}
        )
        verdict = "" if kept else ", not kept"
        self.monitor.inform(f"Round {number} ({adds}): held-out loss {loss:.5g}{verdict}")
