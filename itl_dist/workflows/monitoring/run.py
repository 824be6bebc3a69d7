"""One monitoring run, stage by stage."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.locations import refuse_credentials
from itl_dist._util.threads import thread_count
from itl_dist.data.writers.tables import check_output, whole_file
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Model
from itl_dist.storage.registry.versions import Registry
from itl_dist.training.sampling.periods import Periods
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.config.policy import Monitoring
from itl_dist.workflows.monitoring import summary
from itl_dist.workflows.monitoring.decay import Decay
from itl_dist.workflows.monitoring.join import PERIOD, Join, Joined
from itl_dist.workflows.monitoring.recalibration import recalibrate_current
from itl_dist.workflows.monitoring.scores import Outcomes, groups, segments
from itl_dist.workflows.outputs import column_prefixes
from itl_dist.workflows.retrain.current import Current
from itl_dist.workflows.retrain.exporting import export_current
from itl_dist.workflows.retrain.run import Runner
from itl_dist.workflows.retrain.scoring import VERSION
from itl_dist.workflows.retrain.stages import RunResult

STAGES = "join", "report", "recalibrate", "export"


@dataclass(frozen=True)
class MonitorResult:
    """The ``findings`` as plain values, the page's location, and how any recalibration ended."""

    findings: dict[str, Any]
    report: str | None = None
    recalibration: RunResult | None = None

    @property
    def status(self) -> str:
        """``healthy``, ``decayed``, or ``waiting`` while there are too few actuals to tell."""
        return str(self.findings["status"])


def locations(config: Config, report: str | None = None) -> tuple[Monitoring, str, str]:
    """The section, the predictions and the actuals of a config that says all that is needed."""
    if (section := config.monitor) is None:
        raise InputError(
            "monitor: name the columns that identify a row, as in {keys: [day, store]}"
        )
    if config.registry is None:
        raise InputError("registry: name the folder that keeps the models")
    predictions = section.predictions or (config.score.out if config.score else None)
    if predictions is None:
        raise InputError("monitor.predictions: say where they are, or add a score section")
    if (actuals := section.actuals or config.data.source) is None:
        raise InputError("monitor.actuals: name the data that holds the true values")
    inputs = [refuse_credentials(location) for location in (predictions, actuals)]
    check_output(report or section.report, inputs, [".html"])
    return section, predictions, actuals


def monitor(config: Config, runner: Runner, report: str | None = None) -> MonitorResult:
    """Score the past predictions against their actuals, and write the page if one is named."""
    section = locations(config, report)[0]
    runner.stage("Joining predictions to actuals")
    joins, current, periods = runner.run("join", partial(_join, config, runner))
    pairs = zip(joins, current.model.models, strict=True)
    findings = _together([_findings(section, *pair, current.number, periods) for pair in pairs])
    if page := report or section.report:
        runner.stage("Writing the report")
        runner.run("report", partial(_write_page, findings, page))
    return MonitorResult(findings, page)


def recalibrate(config: Config, runner: Runner) -> RunResult:
    """Offer the gate the current version, calibrated on the window's actuals."""

    if config.forecasts:
        raise InputError("a forecaster is calibrated by its fit alone, which `itl run` renews")

    def stage() -> RunResult:
        joins, current, _ = _join(config, runner, with_inputs=True)
        registry, window = Registry.at(str(config.registry)), locations(config)[0].window
        return recalibrate_current(registry, current, joins, window, config.gate)

    runner.stage("Recalibrating")
    result = runner.run("recalibrate", stage)
    if config.export is None or result.status != "promoted":
        return result
    return replace(result, exported=runner.run("export", partial(export_current, config, runner)))


def _join(
    config: Config, runner: Runner, with_inputs: bool = False
) -> tuple[list[Joined], Current, Periods | None]:
    """One join for each target."""
    section, predictions, actuals = locations(config)
    current, periods, learned = _load(Registry.at(str(config.registry)))
    fitted, executor = current.model, ThreadExecutor(thread_count(config.estimator().n_jobs))
    joins, inputs = [], fitted.inputs.names if with_inputs else ()
    models = fitted.models if len(fitted.models) > 1 else [fitted]  # A forecaster has other inputs.
    for model, prefix in zip(models, column_prefixes(fitted), strict=True):
        roles: dict[str, Any] = {"target": Schema.of(model).target, "drop": []}
        join = Join(section, model, periods, learned, executor, runner, prefix)
        joins.append(
            join.run(predictions, config.data_at(actuals).model_copy(update=roles), inputs)
        )
    return joins, current, periods


def _load(registry: Registry) -> tuple[Current, Periods | None, dict[int, float]]:
    """The current version, its periods, and the last of them that each version learned from."""
    index = registry.index()
    if index.current is None:
        raise InputError(f"{registry} has no current version to monitor")
    current = Current.of(registry, index.current)
    if not current.model.task.supervised:
        raise InputError(f"a {current.model.task.name} model has no actuals to be monitored by")
    if (time := Schema.of(current.model).time_column) is None:
        return current, None, {}
    stored = registry.ledger(index)
    dated = any(
        column.name == time and column.kind != "number" for column in current.model.inputs.columns
    )
    width = stored[0].width if stored and stored[0].time_column == time else None if dated else 1.0
    served = (number for number, standing in index.versions.items() if standing == "served")
    checks = {number: registry.version(number).data_checks for number in served}
    learned = {
        number: check.newest
        for number, check in checks.items()
        if check and check.newest is not None
    }
    return current, Periods(time, width), learned


def _findings(
    section: Monitoring, joined: Joined, model: Model, version: int, periods: Periods | None
) -> dict[str, Any]:
    """Levels and segments are scored on the window, and periods over the whole history."""
    rows, task = joined.rows, model.task
    outcomes, by_period = Outcomes.of(joined, task), groups(rows[PERIOD])
    decay = Decay(outcomes, list(by_period.values()), section, periods is not None)
    alarms = decay.alarms()
    findings: dict[str, Any] = {
        "status": "decayed" if alarms else "healthy" if decay.possible else "waiting",
        "alarms": alarms,
        "task": task.name,
        "target": model.summary["target"],
        "current_version": version,
        "matched": len(rows),
        "waiting": joined.waiting,
        "revised": joined.revised,
        "levels": outcomes.levels.tolist(),
        "interval": outcomes.levels[list(outcomes.interval)].tolist()
        if outcomes.interval
        else None,
        "window": None,
        "periods": [],
        "segments": {},
    }
    if not by_period:
        return findings
    versions = rows[VERSION].to_numpy()
    for position, members in by_period.items():
        name = periods.name(position) if periods else _run_name(position)
        period = {"period": name, "versions": np.unique(versions[members]).tolist()}
        findings["periods"].append(period | outcomes.scores(members))
    window = np.concatenate(list(by_period.values())[-section.window :])
    names = [period["period"] for period in findings["periods"][-section.window :]]
    findings["window"] = {"first": names[0], "last": names[-1], "periods": len(names)}
    findings["window"] |= outcomes.scores(window)
    for column in section.segments:
        if column not in rows:
            raise InputError(f"monitor.segments: not all the predictions have a column {column!r}")
        findings["segments"][column] = [
            {"segment": name} | outcomes.scores(window[members])
            for name, members in segments(rows[column].iloc[window]).items()
        ]
    return findings


def _together(each: list[dict[str, Any]]) -> dict[str, Any]:
    """One target's findings. Of several, the worst's with every alarm, and all as ``targets``."""
    if len(each) == 1:
        return each[0]
    worst = min(each, key=lambda found: ["decayed", "healthy", "waiting"].index(found["status"]))
    alarms = [f"for {found['target']}, {alarm}" for found in each for alarm in found["alarms"]]
    names = ", ".join(found["target"] for found in each)
    return worst | {"alarms": alarms, "target": names, "targets": each}


def _run_name(days: float) -> str:
    return str(np.datetime64(int(days * 86_400), "s")).replace("T", " ")


def _write_page(findings: dict[str, Any], location: str) -> None:
    from itl_dist.reports.monitoring import render  # Matplotlib is slow to import.

    page = render(findings, summary.headline(findings), summary.tables(findings))
    with whole_file(location) as file:
        file.write(page.encode())
