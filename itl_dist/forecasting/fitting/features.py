"""From a panel to its examples: choose the features, and fit those that have coefficients."""

import math
from dataclasses import replace

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import uniform
from itl_dist.forecasting.censoring import complete_demand
from itl_dist.forecasting.clock import DAY_SECONDS
from itl_dist.forecasting.columns import SeriesSettings, TableColumns
from itl_dist.forecasting.features.around_local import AroundLocal
from itl_dist.forecasting.fitting.examples import Examples, Selection
from itl_dist.forecasting.fitting.holidays import holidays_for
from itl_dist.forecasting.fitting.local import (
    choose_local_model,
    choose_scaling,
    drifting_fields,
    past_says_little,
)
from itl_dist.forecasting.fitting.regression import blank_regression, fit_regression
from itl_dist.forecasting.panel import PART_CELLS, Panel
from itl_dist.forecasting.shocks import forget_shocks
from itl_dist.model.target_scale import TargetScale
from itl_dist.training.job import Job

FEWEST_EXAMPLES = 100_000
"""A smaller panel gives each target several origins."""
MOST_EXAMPLES = {"fast": 300_000, "normal": 1_000_000, "thorough": math.inf}
"""By effort."""
_REGRESSION_EXAMPLES = 120_000
_MOST_NAMED = 256
"""Where the past says little, a series column of so many values is a feature in any case."""
_CENSORING_ROUNDS = 3
_SERIES_A_GROUP = 5
"""A series column is a feature if so many series share each of its values, on average."""


def examples_of(
    job: Job,
    settings: SeriesSettings,
    columns: TableColumns,
    panel: Panel,
    signs: dict[int, int],
    seed: int,
) -> tuple[Examples, TargetScale]:
    """As many examples as the job's effort allows, and the scale that rounds and bounds forecasts.

    Censored targets of the panel are replaced by draws of the demand.
    """
    horizon, clock = settings.horizon, columns.clock
    if (periods := panel.targets.shape[1]) <= horizon:
        raise InputError(
            f"the data spans {periods:,} periods of {clock.frequency}, and a horizon of "
            f"{horizon:,} needs more than that to learn from"
        )
    # A value that names a single series, or a few, would teach levels that have since changed.
    most = len(panel.keys) / _SERIES_A_GROUP
    groups = tuple(column.name for column in columns.series if column.fields[0].categories <= most)
    columns, scale = replace(columns, groups=groups), _scale_of(job, panel)
    job.monitor.notice_all(forget_shocks(columns, panel))
    some = np.flatnonzero(
        uniform(np.arange(len(panel.keys)), seed) * panel.targets.size < PART_CELLS / 2
    )
    sample = _taken(panel, some := some if len(some) else np.zeros(1, int))
    features = AroundLocal(
        choose_local_model(columns, sample, horizon),
        blank_regression(columns, sample, tuple(signs)),
        choose_scaling(sample, scale.step == 1),
        holidays_for(settings.holidays, columns, panel.first, panel.origin)
        if settings.holidays
        else None,
        tuple(signs),
        tuple(k for k in drifting_fields(columns, sample) if k not in signs),
    )
    day = features.local.cycle if (clock.seconds or math.inf) < DAY_SECONDS else 1

    def examples(rows: Panel, peers: Panel, most: float) -> Examples:
        selection = Selection.of(rows, features.local, day, (FEWEST_EXAMPLES, most), seed)
        return Examples.of(columns, features, rows, peers, selection)

    job.monitor.stage("Fitting the local forecasts")
    sales = panel.censored
    for _ in range(1 if sales is None else _CENSORING_ROUNDS):
        peers = features.peers(columns, panel)
        features = fit_regression(
            examples(_taken(panel, some), peers, _REGRESSION_EXAMPLES), job.threads
        )
        complete_demand(columns, features, panel, peers, scale, job.threads)
    if features.regression.continuous and past_says_little(
        examples(sample, peers, _REGRESSION_EXAMPLES / 4)
    ):
        named = (
            column.name for column in columns.series if column.fields[0].categories <= _MOST_NAMED
        )
        features, columns = (
            replace(features, scaling="none"),
            replace(columns, groups=(*dict.fromkeys([*groups, *named]),)),
        )
    found = examples(replace(panel, censored=None), peers, MOST_EXAMPLES[job.settings.effort])
    job.monitor.inform(
        f"{len(panel.keys):,} series over {periods:,} periods of {clock.frequency}, "
        f"as {found.rows:,} examples"
    )
    return found, scale


def _taken(panel: Panel, series: np.ndarray) -> Panel:
    """Some series, in order, copied without mapping all the others into memory."""
    return Panel.join(
        [
            part[series[(span.start <= series) & (series < span.stop)] - span.start]
            for span, part in panel.parts()
        ]
    )


def _scale_of(job: Job, panel: Panel) -> TargetScale:
    whole, least = True, math.inf
    for _, part in panel.parts():
        whole &= not (part.targets % 1 > 0).any()
        least = float(np.fmin.reduce(part.targets, axis=None, initial=least))
    return TargetScale.identity(float(whole)).bounded(np.array([least]), job.task.bounds)
