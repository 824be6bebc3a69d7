"""The current version of a registry, as a run needs it."""

from dataclasses import dataclass

from itl_dist.model.fitted import Model
from itl_dist.storage.registry.layout import SEEN, Version
from itl_dist.storage.registry.versions import Registry
from itl_dist.training.job import Job
from itl_dist.workflows.retrain.row_masks import Bits
from itl_dist.workflows.retrain.split import Scope, unseen


@dataclass(frozen=True)
class Current:
    """The version that was being served when the run began."""

    number: int
    version: Version
    model: Model
    seen: bytes

    @classmethod
    def of(cls, registry: Registry, number: int) -> "Current":
        """A version, read whole."""
        return cls(
            number, registry.version(number), registry.model(number), registry.file(number, SEEN)
        )

    def unseen_rows(self, job: Job) -> Bits | None:
        """Flags on the rows that were certainly not in its data, if the job's columns can tell."""
        rule = self.version.gate_rule
        if rule is None or not set(rule.columns) <= set(job.source.columns):
            return None
        flags = Bits(job.source.rows)
        for rows, keys in Scope(job).keys(rule):
            flags.put(rows, unseen(keys, self.seen))
        return flags
