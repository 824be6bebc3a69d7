"""The most that rounds can add to a kernel, for the memory plan."""

from itl_dist.executors.memory import GrowthLimits
from itl_dist.training import defaults
from itl_dist.training.builders.network import OUTPUTS
from itl_dist.training.builders.trees import TreePart
from itl_dist.training.rounds.jobs import Booster
from itl_dist.training.setup import Setup


def growth_limits(setup: Setup) -> GrowthLimits:
    """The limits for a fit that keeps every round."""
    if not setup.grows:
        return GrowthLimits(trees=0, dense=OUTPUTS, features=OUTPUTS, job=_network_job(setup))
    rows, fields, spec = setup.sample.total, setup.sample.fields, setup.candidates[0]
    jobs, share = defaults.tree_jobs(rows, len(fields))
    parts = spec.with_settings(
        n_trees=setup.job.settings.n_trees or setup.amounts.first_trees
    ).parts
    boosters = [
        Booster.of(part) for part in parts if isinstance(part, TreePart)
    ] * setup.most_rounds
    others = spec.only(lambda part: not isinstance(part, TreePart))
    fixed = others.build(setup.context(setup.sample.rows[:1000]))
    return GrowthLimits(
        trees=len(fixed.offsets) + sum(booster.trees for booster in boosters),
        dense=OUTPUTS + sum(part.size for part in fixed.parts if not part.sparse),
        features=fixed.size + sum(booster.trees * booster.leaves for booster in boosters),
        # A job has its bins twice, LightGBM's copies of them, and a few numbers for each row.
        job=max(int(share * rows / jobs * (10 * len(fields) + 80)), _network_job(setup)),
    )


def _network_job(setup: Setup) -> int:
    """The bytes of a span's rows: as they are drawn, and once they are joined."""
    total = setup.sample.total
    rows = min(total, defaults.SPAN_STEPS * setup.network_design(total, 0).batch)
    return 2 * rows * (4 * len(setup.sample.fields) + 40) * setup.tries_network
