"""The flow that retrains a model, and promotes it unless the gate holds it."""

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.states import Completed, State

from itl_dist._util.text import printable
from itl_dist.flows.runner import TaskRunner, artifact_key, literal
from itl_dist.flows.server import guarded_flow
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.retrain import run as stages
from itl_dist.workflows.retrain import summary
from itl_dist.workflows.retrain.stages import RunResult


@guarded_flow("itl-retrain")
def retrain(
    config: str,
    force: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    memory_limit: str | None = None,
) -> State[RunResult]:
    """Retrain by the config file at ``config``. The run ends in a state named for its result."""
    cluster = {"scheduler": scheduler, "workers": workers, "memory_limit": memory_limit}
    settings = Config.read(config, cluster=cluster)
    runner = TaskRunner(config, stages.STAGES)
    result = stages.retrain(settings, runner, force)
    headline = printable(summary.headline(result))
    if result.status != "unchanged":
        _publish(config, result)
    runner.finish(literal(headline))
    logger = get_run_logger()
    (logger.warning if result.status == "held" else logger.info)(headline)
    return Completed(name=result.status.capitalize(), message=headline, data=result)


def _publish(config: str, result: RunResult) -> None:
    version = result.version
    lines = [summary.headline(result), *summary.details(version)]
    if result.report:
        lines.append(f"Report: {result.report}")
    if result.predictions:
        lines.append(f"Predictions: {result.predictions}")
    if result.exported:
        lines.append(f"ONNX file: {result.exported}")
    create_markdown_artifact("\n\n".join(map(literal, lines)), artifact_key(config, "verdict"))
    tables = {"scores": summary.score_rows(version), "drift": summary.drift_rows(version)}
    for kind, rows in tables.items():
        if rows:
            create_table_artifact(rows, artifact_key(config, kind))
