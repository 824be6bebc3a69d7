"""From a panel to its examples: choose the features, and fit those that have coefficients."""

import math
from dataclasses import replace

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.forecasting.censoring import complete_demand
from itl_dist.forecasting.clock import DAY_SECONDS
from itl_dist.forecasting.columns import SeriesSettings, TableColumns
from itl_dist.forecasting.features.around_local import AroundLocal
from itl_dist.forecasting.fitting.examples import Examples
from itl_dist.forecasting.fitting.holidays import holidays_for
from itl_dist.forecasting.fitting.local import (
    choose_local_model,
    choose_scaling,
    drifting_fields,
    past_says_little,
)
from itl_dist.forecasting.fitting.regression import blank_regression, fit_regression
from itl_dist.forecasting.fitting.selection import Selection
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
    columns, scale = _with_groups(columns, most), _scale_of(job, panel)
    job.monitor.notice_all(forget_shocks(columns, panel))
    drawn = uniform(np.arange(len(panel.keys)), seed) * panel.targets.size < PART_CELLS / 2
    drawn[0] |= not drawn.any()
    sample = _taken(panel, drawn)
    features = _unfitted(settings, columns, sample, scale, tuple(signs))
    day = features.local.cycle if (clock.seconds or math.inf) < DAY_SECONDS else 1

    def examples(rows: Panel, peers: Panel, most: float) -> Examples:
        selection = Selection.of(rows, features.local, day, (FEWEST_EXAMPLES, most), seed)
        return Examples.of(columns, features, rows, peers, selection)

    job.monitor.stage("Fitting the local forecasts")
    for _ in range(1 if panel.censored is None else _CENSORING_ROUNDS):
        peers = features.peers(columns, panel)
        some = examples(_taken(panel, drawn), peers, _REGRESSION_EXAMPLES)
        features = fit_regression(some, job.threads)
        complete_demand(columns, features, panel, peers, scale, job.threads)
    continuous = features.regression.continuous
    if continuous and past_says_little(examples(sample, peers, _REGRESSION_EXAMPLES / 4)):
        features = replace(features, scaling="none")
        columns = _with_groups(columns, max(most, _MOST_NAMED))
    found = examples(replace(panel, censored=None), peers, MOST_EXAMPLES[job.settings.effort])
    job.monitor.inform(
        f"{len(panel.keys):,} series over {periods:,} periods of {clock.frequency}, "
        f"as {found.rows:,} examples"
    )
    return found, scale


def _with_groups(columns: TableColumns, most: float) -> TableColumns:
    names = (column.name for column in columns.series if column.fields[0].categories <= most)
    return replace(columns, groups=tuple(names))


def _unfitted(
    settings: SeriesSettings,
    columns: TableColumns,
    sample: Panel,
    scale: TargetScale,
    ordered: tuple[int, ...],
) -> AroundLocal:
    """The features that suit a sample of the series, with no coefficients yet."""
    holidays = None
    if settings.holidays:
        holidays = holidays_for(settings.holidays, columns, sample.first, sample.origin)
    return AroundLocal(
        choose_local_model(columns, sample, settings.horizon),
        blank_regression(columns, sample, ordered),
        choose_scaling(sample, scale.step == 1),
        holidays,
        ordered,
        tuple(k for k in drifting_fields(columns, sample) if k not in ordered),
    )


def _taken(panel: Panel, chosen: Array) -> Panel:
    """A copy of some series, made without mapping all the others into memory."""
    return Panel.join([part[chosen[series]] for series, part in panel.parts()])


def _scale_of(job: Job, panel: Panel) -> TargetScale:
    whole, least = True, math.inf
    for _, part in panel.parts():
        whole &= not (part.targets % 1 > 0).any()
        least = float(np.fmin.reduce(part.targets, axis=None, initial=least))
    return TargetScale.identity(float(whole)).bounded(np.array([least]), job.task.bounds)
