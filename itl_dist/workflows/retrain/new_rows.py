"""The first question of a run: are the new rows sound? The gate asks later about the candidate."""

import math
from dataclasses import dataclass, replace

from itl_dist._util.errors import InputError
from itl_dist.storage.registry.layout import Index
from itl_dist.storage.registry.versions import Registry
from itl_dist.training.job import Job
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.retrain.current import Current
from itl_dist.workflows.retrain.soundness.screen import Known, Screening, screen
from itl_dist.workflows.retrain.split import Scope

_ENOUGH_REFERENCES = 14


@dataclass(frozen=True)
class NewRows:
    """Checks rows against a registry's ledger. ``current`` is None unless it can read them."""

    config: Config
    registry: Registry
    index: Index
    current: Current | None

    def check(self, whole: Job, recent: Job, skipped: float) -> tuple[Job, Screening]:
        """The job to go on with, and its screening. ``recent`` may lack rows up to ``skipped``."""
        screening = self._screen(recent, skipped)
        if skipped > -math.inf and self._needs_older_rows(recent, screening, skipped):
            return whole, self._screen(whole, -math.inf)
        return recent, screening

    def _screen(self, job: Job, skipped: float) -> Screening:
        gate, window = self.config.gate, self.config.retrain.window
        screening = screen(job, gate, window, self._known(job), skipped)
        if self.current is None and self.index.current is not None:
            # These are other data than the registry's, unless a person promotes their version.
            outcome = screening.outcome.model_copy(update={"rewritten": True})
            return replace(screening, outcome=outcome)
        return screening

    def _known(self, job: Job) -> Known:
        current, time = self.current, job.settings.time_column
        if current is None or not self.config.gate.check_data:
            return Known()
        skill = current.version.scores.get("candidate", {}).get("skill", 0.0)
        stored = self.registry.ledger(self.index)
        if stored and stored[0].time_column == (None if time is None else str(time)):
            return Known(*stored, model=current.model, skill=skill)
        return Known(unseen=current.unseen_rows(job), model=current.model, skill=skill)

    def _needs_older_rows(self, job: Job, screening: Screening, skipped: float) -> bool:
        """Whether rows were skipped on the word of a newest row that may not be sound."""
        few = screening.references is not None and screening.references < _ENOUGH_REFERENCES
        if screening.outcome.faults or few:
            return True
        if screening.left_out is None:
            return False
        try:
            scope = Scope.of(job, self.config.retrain.window, screening.left_out)
        except InputError:  # No row with a time is kept.
            return True
        return (scope.since or 0) < skipped
