"""Today's records from those of earlier formats. Format 1 had fields in place of output steps."""

from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from itl_dist._util.records import RECORDS
from itl_dist.forecasting.features.base import BASE, SCALE
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.steps import SeriesUnits, Widening
from itl_dist.model.fitted import Conformal, Fitted, Model
from itl_dist.model.kernel_model import KernelModel
from itl_dist.model.steps.base import Groups, Step
from itl_dist.model.steps.exposure import Exposure
from itl_dist.model.steps.levels import GroupMaps
from itl_dist.model.steps.tabulated import SharedTails


def _model(
    encoder: Any,
    task: Any,
    summary: dict[str, Any],
    calibration: tuple[Step, ...] = (),
    conformal: Any = None,
    monotone: Any = None,
    group_maps: Any = None,
    background: Any = None,
    exposure: Any = None,
    forecast: Any = None,
    **kernel: Any,
) -> Fitted:
    """A curve went through the calibration, the constraints, and the exposure or the groups."""
    task, plain_scale = task if isinstance(task, tuple) else (task, None)
    fixed: tuple[Step, ...] = (monotone,) if monotone else ()
    groups = group_maps and Groups(group_maps.field, group_maps.values)
    if exposure:
        exposure = Exposure(**vars(exposure), scale=plain_scale)
        last = (*fixed, replace(exposure, groups=groups))
        fixed = (*fixed, replace(exposure, factors=None))
    elif groups:
        tails = [SharedTails()] if monotone else []
        last = (*fixed, GroupMaps(group_maps.positions, groups), *tails)
    else:
        last = fixed
    if conformal:
        members = getattr(conformal, "groups", None)
        conformal = Conformal(conformal.calibration + fixed, conformal.scores, members)
    steps = calibration + last
    model = Model(encoder, KernelModel(task, **kernel), steps, conformal, summary, background)
    return _forecaster(model, plain_scale, **vars(forecast)) if forecast else model


def _forecaster(model: Model, scale: Any, layout: Any, stretches: Any, **rest: Any) -> Forecaster:
    model = model.with_steps(Widening.of(model.encoder, stretches))
    if rest["lags"].scaling != "none":
        fields = tuple(model.encoder.positions([BASE, SCALE]).tolist())
        model = model.with_steps(SeriesUnits(fields, model.task.scale, scale))
    return _format_2_forecaster(model=model, columns=layout, scale=scale, **rest)


def _format_2_forecaster(lags: Any, target_limits: Any, **fields: Any) -> Forecaster:
    """Wild targets are now told by their own series, and not by limits for all."""
    return Forecaster(features=lags, **fields)


def _regression_task(name: str) -> Callable[..., Any]:
    """The task, and the scale that is now a field of the step that needs it."""
    return lambda plain_scale=None, **fields: (RECORDS[name](**fields), plain_scale)


_FORMAT_1: dict[str, Callable[..., Any]] = {
    "model": _model,
    **{name: _regression_task(name) for name in ("quantile_task", "expectile_task", "svr_task")},
    "conformal": SimpleNamespace,
    "group_maps": SimpleNamespace,
    "exposure": SimpleNamespace,
    "forecast": SimpleNamespace,
}
MIGRATIONS = {1: _FORMAT_1, 2: {"forecaster": _format_2_forecaster}}
"""By format, what to build from the fields of each record that is now stored in another way."""
