"""Sizes that the data cannot fill or the driver cannot hold, caught before any training."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from itl_dist._util.errors import InputError
from itl_dist.executors.memory import machine_memory, size
from itl_dist.model.kernels import PROFILES
from itl_dist.training.job import Job
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.settings import Settings, kernel_names

_MEMORY_SHARE = 0.8
# The centres' Gram matrix, its eigenvectors, LAPACK's workspace and two roots, in float64.
_BYTES_A_PAIR = 6 * 8
# Some 48 copies of a leaf's 8 coefficients (L-BFGS holds 16), and the tree's own arrays.
_BYTES_A_LEAF = 48 * 8 * 4 + 200
_TUNING_ROWS = 400_000


def within_limits(job: Job, settings: Settings, sample: Sample) -> Settings:
    """Settings with no more centres than rows, or an error that names a size that would fit.

    ``settings`` are the job's with the kernel and its sizes filled in. Memory only ever refuses
    a fit and never shrinks it, so that the model does not depend on the machine.
    """
    names, rows = kernel_names(settings.kernel or ""), len(sample.rows)
    smooth, budget = sum(name in PROFILES for name in names), _MEMORY_SHARE * machine_memory()

    def check(what: str, count: int, cost: Callable[[int], float], advice: str) -> None:
        if cost(count) > budget:
            most = bisect_right(range(1, count), budget, key=cost)
            most = int(most // (unit := 10 ** max(len(str(most)) - 2, 0)) * unit)
            raise InputError(
                f"{what} would need {size(cost(count))} of memory on the driver, which can spare "
                f"{size(budget)}: {advice.format(most)}"
            )

    def gram(centers: int) -> float:
        return smooth * _BYTES_A_PAIR * centers**2

    centers = settings.n_centers or 1
    if settings.basis == "exact":
        advice = "use at most {:,} rows, or basis='nystrom'"
        check(f"basis='exact' on {sample.total:,} rows", sample.total, gram, advice)
    elif smooth:
        if settings.basis == "nystrom" and (job.settings.n_centers or 0) > rows:
            job.monitor.notice(
                f"n_centers={centers:,} is more than the {rows:,} rows that centres are drawn "
                f"from, and was reduced to {rows:,}"
            )
            centers, settings = rows, replace(settings, n_centers=rows)
        check(f"n_centers={centers:,}", centers, gram, "n_centers={} would fit")
    if "partition" in names:
        trees, leaves = settings.n_trees or 1, settings.n_leaves or 2
        tree = min(leaves, rows) * _BYTES_A_LEAF + 2 * min(rows, _TUNING_ROWS)
        what = f"n_trees={trees:,} with n_leaves={leaves:,}"
        check(what, trees, lambda count: count * tree, "n_trees={} would fit")
    return settings
