"""The flow that fits one model and stores it, with no registry and no gate."""

from contextlib import ExitStack
from typing import Any

from prefect import flow

from itl_dist.flows.runner import TaskRunner
from itl_dist.pipeline import train as stages
from itl_dist.pipeline.config import Config
from itl_dist.pipeline.resources import open_executor
from itl_dist.pipeline.retrain import open_data
from itl_dist.store.models import check_destination, save_model


@flow(name="itl-train", persist_result=False)
def train(config: str, out: str) -> dict[str, Any]:
    """Fit the model of the config file at ``config``, store it at ``out``, and describe it."""
    settings = Config.read(config)
    check_destination(out)
    runner = TaskRunner(config, ("find data", "start cluster", "fit", "store"))
    with ExitStack() as stack:
        source = runner.run("find data", lambda: stack.enter_context(open_data(settings, runner)))
        executor = runner.run(
            "start cluster", lambda: stack.enter_context(open_executor(settings.cluster, True))
        )
        job, checkpoints = stages.plan(settings, source, executor, runner), out.rstrip("/")
        model = runner.run("fit", lambda: stages.train(settings, job, f"{checkpoints}.checkpoints"))
    runner.run("store", lambda: save_model(model, out))
    runner.finish(f"Fitted {model.summary['rows']:,} rows.")
    return model.summary
