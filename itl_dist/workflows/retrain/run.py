"""One retraining run, stage by stage. A `Runner` decides how each stage is run and shown."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TypeVar

from itl_dist._util.errors import InputError, ItlError
from itl_dist._util.locations import refuse_credentials
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Source
from itl_dist.data.writers.tables import check_output
from itl_dist.executors.base import Executor
from itl_dist.export.file import require_extra
from itl_dist.storage.registry.layout import Index
from itl_dist.storage.registry.versions import Registry
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.config.policy import ONNX_SUFFIX
from itl_dist.workflows.retrain.exporting import export_current
from itl_dist.workflows.retrain.forecasting import ForecastRun
from itl_dist.workflows.retrain.scoring import check_scoring, score_current
from itl_dist.workflows.retrain.stages import Run, RunResult
from itl_dist.workflows.retrain.summary import headline
from itl_dist.workflows.train import plan

T = TypeVar("T")

STAGES = (
    "find data",
    "start cluster",
    "check data",
    "fit",
    "compare",
    "promote",
    "report",
    "prune",
    "export",
    "score",
)


class Runner(Monitor):
    """Runs each stage as a plain call."""

    def run(self, name: str, stage: Callable[[], T]) -> T:
        """The result of a stage."""
        return stage()


def registry_of(config: Config) -> Registry:
    """The config's registry. A config that lacks something that a run needs is refused."""
    if config.data.source is None:
        raise InputError("data.source: name the data to read")
    if config.data.target is None and config.estimator().task_type.supervised:
        raise InputError("data.target: name the column to predict")
    if config.registry is None:
        raise InputError("registry: name the folder that keeps the models")
    for location in (config.data.source, config.registry):
        refuse_credentials(location)
    if config.score is not None:
        check_scoring(config)
    if config.export is not None:
        require_extra()
        check_output(config.export.path(0), [config.data.source, config.registry], [ONNX_SUFFIX])
    return Registry.at(config.registry)


def retrain(
    config: Config, runner: Runner, force: bool = False, executor: Executor | None = None
) -> RunResult:
    """Fit a candidate unless nothing has changed, and promote it unless the gate rejects it.

    Whatever the outcome, the version that is then current is exported, and predicts the rows of
    the ``score`` section.
    """
    run = (ForecastRun if config.forecasts else Run)(config, registry_of(config), runner, force)
    result = _fit_and_publish(run, runner, executor)
    try:
        result = _with_export(config, runner, result)
    except ItlError as error:
        raise type(error)(f"{headline(result)} But the export section failed: {error}") from None
    if config.score is None:
        return result
    if result.current is None:
        runner.notice(Notice("not_scored", "nothing was scored, as no version is current"))
        return result
    try:
        written = runner.run(
            "score", partial(score_current, config, run.registry, runner, executor)
        )
    except ItlError as error:
        raise type(error)(f"{headline(result)} But the score section failed: {error}") from None
    return replace(result, predictions=written)


def _with_export(config: Config, runner: Runner, result: RunResult) -> RunResult:
    if config.export is None or result.current is None:
        return result
    return replace(result, exported=runner.run("export", partial(export_current, config, runner)))


def _fit_and_publish(run: Run, runner: Runner, executor: Executor | None) -> RunResult:
    config, force = run.config, run.force
    with ExitStack() as stack:

        def find() -> tuple[Source, Index]:
            return stack.enter_context(config.open_training_rows(runner)), run.registry.create()

        source, index = runner.run("find data", find)
        if not force and (result := run.unchanged(index, source.fingerprint)):
            return result

        def connect() -> Executor:
            runner.stage("Starting the cluster")
            return stack.enter_context(config.open_executor(distributed=True))

        executor = executor or runner.run("start cluster", connect)
        checked = runner.run(
            "check data", lambda: run.check(plan(config, source, executor, runner), index)
        )
        for previous in (run.start_from(checked), None):
            model = runner.run("fit", partial(run.fit, checked, previous))
            version = runner.run("compare", partial(run.judge, checked, model, source.fingerprint))
            unsound = checked.screening.outcome.faults  # A second fit would not fix the data.
            if version.start == "cold" or not version.verdict.reasons or unsound:
                break
            runner.inform(
                f"Fitting afresh, as the warm start is held: {version.verdict.reasons[0]}"
            )
        number, index = runner.run("promote", partial(run.publish, checked, model, version))
        if isinstance(run, ForecastRun) and version.verdict.reasons:
            index = runner.run("promote", partial(run.keep_up, checked, version, index))
        report = runner.run("report", partial(run.report, checked, model, number, version))
    if (keep := config.retrain.keep_versions) is not None:
        runner.run("prune", partial(run.prune, keep))
    return RunResult.of(index, number, version, report)
