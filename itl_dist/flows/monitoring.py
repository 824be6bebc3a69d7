"""The flow that joins past predictions to their actuals, and raises an event on decay."""

from dataclasses import replace
from pathlib import Path

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.events import emit_event
from prefect.states import Completed, State

from itl_dist._util.text import printable
from itl_dist.flows.runner import TaskRunner, artifact_key, literal
from itl_dist.flows.server import guarded_flow
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.monitoring import run as stages
from itl_dist.workflows.monitoring import summary
from itl_dist.workflows.monitoring.run import MonitorResult
from itl_dist.workflows.retrain.summary import headline as run_headline

DECAYED = "itl.monitor.decayed"


@guarded_flow("itl-monitor")
def monitor(
    config: str, report: str | None = None, recalibrate: bool = False
) -> State[MonitorResult]:
    """Monitor by the config file at ``config``. The run ends in a state named for its result."""
    settings = Config.read(config)
    runner = TaskRunner(config, stages.STAGES, "monitor-progress")
    result = stages.monitor(settings, runner, report)
    findings, headline = result.findings, printable(summary.headline(result.findings))
    if result.status == "decayed":
        resource = {
            "prefect.resource.id": f"itl.registry.{settings.registry}",
            "prefect.resource.name": Path(config).stem,
        }
        payload = {name: findings[name] for name in ("alarms", "current_version", "window")}
        emit_event(DECAYED, resource, payload=payload)
    logger = get_run_logger()
    (logger.warning if result.status == "decayed" else logger.info)(headline)
    create_markdown_artifact(literal(headline), artifact_key(config, "monitor"))
    for title, rows in summary.tables(findings).items():
        create_table_artifact(rows, artifact_key(config, f"monitor {title}"))
    if recalibrate:  # Only now, so that its failure cannot swallow the alarm.
        outcome = stages.recalibrate(settings, runner)
        logger.info(printable(run_headline(outcome)))
        result = replace(result, recalibration=outcome)
    runner.finish(literal(headline))
    return Completed(name=result.status.capitalize(), message=headline, data=result)
