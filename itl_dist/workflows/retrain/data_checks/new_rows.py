"""Check the rows of a run against the ledger of its registry, before any candidate is fitted."""

import math
from dataclasses import replace

from itl_dist._util.errors import InputError
from itl_dist.storage.registry.layout import Index
from itl_dist.storage.registry.versions import Registry
from itl_dist.training.job import Job
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.retrain.current import Current
from itl_dist.workflows.retrain.data_checks.screen import Screening, screen
from itl_dist.workflows.retrain.split import Scope, Windowed

_ENOUGH_REFERENCES = 14


def check_new_rows(
    windowed: Windowed, config: Config, registry: Registry, index: Index, current: Current | None
) -> tuple[Job, Screening]:
    """The job to go on with, which reads the skipped rows only if it must, and its screening.

    ``current`` is None if no version is current, or if that version cannot read these rows.
    """
    gate, window = config.gate, config.retrain.window
    job, skipped = windowed.job, windowed.skipped
    earlier = registry.ledger(index) if current and gate.check_data else None
    time = job.settings.time_column
    if earlier and earlier[0].time_column != (None if time is None else str(time)):
        earlier = None
    screening = screen(job, gate, window, earlier, skipped)
    if skipped > -math.inf and _needs_older_rows(job, window, screening, skipped):
        job, screening = windowed.whole, screen(windowed.whole, gate, window, earlier)
    if current is None and index.current is not None:
        # These are other data than the registry's, so their ledger counts only once promoted.
        outcome = screening.outcome.model_copy(update={"rewritten": True})
        screening = replace(screening, outcome=outcome)
    # The fit must learn from the periods that these checks, or a person, have accepted.
    return replace(job, checks_periods=False), screening


def _needs_older_rows(job: Job, window: float | None, screening: Screening, skipped: float) -> bool:
    """Whether the skipped rows are needed after all.

    The window was measured from the newest row, which may have failed the checks. It may also hold
    too few batches to compare new ones with.
    """
    few = screening.references is not None and screening.references < _ENOUGH_REFERENCES
    if screening.outcome.faults or few:
        return True
    if screening.left_out is None:
        return False
    try:
        scope = Scope.of(job, window, screening.left_out)
    except InputError:  # No row with a time is kept.
        return True
    return (scope.since or 0) < skipped
