"""The flow that writes the current version's predictions for a batch of rows."""

from contextlib import ExitStack

from itl_dist._util.errors import InputError
from itl_dist.data.writers.tables import check_output, write_tables
from itl_dist.flows.runner import TaskRunner
from itl_dist.flows.server import guarded_flow
from itl_dist.storage.registry.resolve import load_current
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.score import predict


@guarded_flow("itl-score")
def score(
    config: str,
    data: str,
    out: str,
    levels: list[float] | None = None,
    keep: list[str] | None = None,
) -> int:
    """Predict ``data`` into ``out`` with the config's registry and cluster, and count the rows."""
    settings = Config.read(config, data={"source": data})
    # The config's filter and snapshot choose the training rows, and say nothing of these.
    reading = settings.data.model_copy(update={"where": None, "snapshot": None})
    if (registry := settings.registry) is None:
        raise InputError("registry: name the folder that keeps the models")
    check_output(out, [data, registry])
    runner = TaskRunner(config, ("load model", "find data", "start cluster", "predict"))
    model, kept = runner.run("load model", lambda: load_current(registry)), keep or []
    with ExitStack() as stack:
        source = runner.run(
            "find data", lambda: stack.enter_context(reading.open(runner, model, kept))
        )
        executor = runner.run(
            "start cluster", lambda: stack.enter_context(settings.open_executor())
        )
        rows = runner.run(
            "predict",
            lambda: write_tables(predict(model, source, executor, runner, levels, kept), out),
        )
    runner.finish(f"Wrote {rows:,} rows.")
    return rows
