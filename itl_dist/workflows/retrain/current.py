"""The current version of a registry, as a run needs it."""

from dataclasses import dataclass

from itl_dist.model.fitted import Fitted
from itl_dist.storage.registry.layout import Version
from itl_dist.storage.registry.versions import Registry


@dataclass(frozen=True)
class Current:
    """The version that was being served when the run began."""

    number: int
    version: Version
    model: Fitted
    seen: bytes

    @classmethod
    def of(cls, registry: Registry, number: int) -> "Current":
        """A version, read whole."""
        return cls(number, registry.version(number), registry.model(number), registry.seen(number))
