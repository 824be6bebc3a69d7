"""From the long table of a fit to its panel."""

from dataclasses import replace

import numpy as np

from itl_dist._util import disk_arrays
from itl_dist._util.errors import InputError
from itl_dist.forecasting.columns import SeriesSettings, TableColumns
from itl_dist.forecasting.fitting.columns import learn_columns
from itl_dist.forecasting.fitting.holidays import countries_of
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.reading.cleaning import clean, fixed_fields
from itl_dist.forecasting.reading.gaps import omits_zeros, zero_evidence
from itl_dist.forecasting.reading.reader import PanelReader
from itl_dist.training.job import Job
from itl_dist.training.sampling.spoiled_periods import survey_sound_values


def read_panel(job: Job, settings: SeriesSettings) -> tuple[TableColumns, Panel, dict[str, int]]:
    """The columns of a job's rows, their panel, and a summary's counts of the rows."""
    if job.settings.group_column is not None:
        raise InputError("a forecaster takes no group_column: name its series in series_columns")
    job.monitor.stage("Reading the series")
    job, found = survey_sound_values(job, 0)
    columns = learn_columns(job, settings, found)
    counts = {"rows": found.rows, "dropped_rows": found.dropped}
    del found
    if settings.holidays is not None:
        countries_of(settings.holidays, columns)  # A wrong name is refused before the long work.
    listed = PanelReader(columns, job.roles, job.task).read(job.source, job.executor, job.monitor)
    columns, panel = listed.columns, listed.panel
    if columns.censored is not None and all(_is_censored(part) for _, part in panel.parts()):
        raise InputError(
            f"every row is censored by {columns.censored!r}, which must be true only where "
            "sales fell short of demand"
        )
    fixed = fixed_fields(panel, len(columns.known.fields))
    varying = {
        field.column for field, same in zip(columns.known.fields, fixed, strict=True) if not same
    }
    columns = replace(
        columns, fixed=tuple(name for name in columns.known.names if name not in varying)
    )
    if settings.missing_periods == "auto":
        evidence = sum(zero_evidence(part, listed.states[series]) for series, part in panel.parts())
        columns = replace(columns, omits_zeros=omits_zeros(np.asarray(evidence)))
        disk_arrays.release(listed.states)
    job.monitor.notice_all(clean(replace(listed, columns=columns), settings.horizon))
    return columns, panel, counts


def _is_censored(panel: Panel) -> bool:
    return panel.censored is not None and np.array_equal(panel.censored, panel.targets, True)
