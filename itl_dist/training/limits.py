"""Sizes that the data cannot fill or the driver cannot hold, caught before any training."""

from bisect import bisect_right

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist.executors.memory import machine_memory, size
from itl_dist.training.builders.base import MemoryNeed
from itl_dist.training.builders.smooth import SmoothPart
from itl_dist.training.job import Job
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.spec import Spec

_MEMORY_SHARE = 0.8


def within_limits(job: Job, spec: Spec, sample: Sample, rank: int) -> Spec:
    """The spec with no more centres than rows, or an error that names a size that would fit.

    Memory only ever refuses a fit and never shrinks it, so that the model does not depend on
    the machine.
    """
    rows, centers, smooth = len(sample.rows), job.settings.n_centers or 0, spec.first(SmoothPart)
    if smooth and smooth.basis == "nystrom" and centers > rows:
        template = (
            "n_centers={count:,} is more than the {rows:,} rows that centres are drawn from, and "
            "was reduced to {rows:,}"
        )
        job.monitor.notice(Notice.of("too_many_centers", template, count=centers, rows=rows))
        spec = spec.with_settings(n_centers=rows)
    needs = [need for part in spec.parts for need in part.memory_needs(rows, sample.total, rank)]
    for need in needs:
        _check(need, sum(other.what == need.what for other in needs))
    return spec


def _check(need: MemoryNeed, parts: int) -> None:
    """Refuse a size that so many parts have at once."""
    budget, cost = _MEMORY_SHARE * machine_memory(), parts * need.cost(need.count)
    if cost > budget:
        most = bisect_right(range(1, need.count), budget / parts, key=need.cost)
        most = int(most // (unit := 10 ** max(len(str(most)) - 2, 0)) * unit)
        raise InputError(
            f"{need.what} would need {size(cost)} of memory on the driver, which can spare "
            f"{size(budget)}: {need.advice.format(most)}"
        )
