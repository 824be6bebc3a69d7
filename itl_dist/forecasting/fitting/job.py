"""The job of the core that fits quantiles to a forecaster's examples."""

from dataclasses import dataclass, replace
from typing import cast

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Roles
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.base import BASE, SCALE
from itl_dist.forecasting.features.inputs import field_names
from itl_dist.forecasting.fitting.examples import PERIOD, TARGET, WEIGHT, Examples
from itl_dist.model.tasks.columns import Sign, Signs, signs_by_field, signs_by_name
from itl_dist.model.tasks.quantile import QuantileTask, Transform
from itl_dist.training.job import Job

_LARGE_PANEL = 2**25
"""Past so many targets, the driver halves its sample, to have room for the series that it sends."""
_NETWORK_TARGETS = 20_000
"""A network would learn fewer distinct targets than this by heart, and take most of the time."""
_OWN_SETTINGS = "trend_steps", "network_share"


@dataclass(frozen=True)
class _Relay(Monitor):
    """Passes everything on but notices about features and settings that are not the user's."""

    listener: Monitor

    def stage(self, name: str) -> None:
        self.listener.stage(name)

    def step(self, objective: float) -> None:
        self.listener.step(objective)

    def inform(self, text: str) -> None:
        self.listener.inform(text)

    def notice(self, notice: Notice) -> None:
        if notice.column is None and notice.details.get("name") not in _OWN_SETTINGS:
            self.listener.notice(notice)


def signs_of(job: Job, columns: TableColumns) -> dict[int, int]:
    """By the position of its field, the sign of each known column that is constrained."""
    named = signs_by_name(job.task.monotonic_cst, job.roles.inputs)
    if others := [name for name in named if name not in columns.known.names]:
        raise InputError(f"monotonic_cst: column {others[0]!r} is not one that is known in advance")
    return signs_by_field(cast(Signs, named), columns.known)


def job_of_examples(job: Job, examples: Examples, signs: dict[int, int], seed: int) -> Job:
    """The user's job, on the examples, with the newest held out."""
    others = TARGET, WEIGHT, PERIOD, BASE, SCALE
    features = tuple(name for name in examples.columns if name not in others)
    settings = replace(job.settings, time_column=PERIOD, trend_steps=1, random_state=seed)
    if settings.network_share is None and examples.targets < _NETWORK_TARGETS:
        settings = replace(settings, network_share=0)
    return replace(
        job,
        source=examples,
        roles=Roles(features, TARGET, WEIGHT, (PERIOD,)),
        task=_task(cast(QuantileTask, job.task), examples, signs),
        settings=settings,
        monitor=_Relay(job.monitor),
        checks_periods=False,
        checks_weights=job.roles.weight is not None,
        sample_cells=job.sample_cells // (2 if examples.panel.targets.size > _LARGE_PANEL else 1),
        shares_targets=True,
    )


def _task(task: QuantileTask, examples: Examples, signs: dict[int, int]) -> QuantileTask:
    """Errors have long tails, which trees would chase unless they are bent. Bounds come later."""
    names, ordered = field_names(examples.table_columns), dict[str | int, Sign]()
    for k, sign in signs.items():
        ordered |= dict.fromkeys([names[k], f"{names[k]}, change"], cast(Sign, sign))
    transform: Transform = (
        "linear" if examples.features.scaling in ("none", "small counts") else "asinh"
    )
    return replace(task, target_transform=transform, bounds=None, monotonic_cst=ordered or None)
