"""The flow that fits one model and stores it, with no registry and no gate."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from itl_dist.flows.runner import TaskRunner
from itl_dist.flows.server import guarded_flow
from itl_dist.storage.models import check_destination, save_model
from itl_dist.workflows import train as stages
from itl_dist.workflows.config.file import Config


@guarded_flow("itl-train")
def train(config: str, out: str) -> dict[str, Any]:
    """Fit the model of the config file at ``config``, store it at ``out``, and describe it."""
    settings = Config.read(config)
    check_destination(out)
    runner = TaskRunner(config, ("find data", "start cluster", "fit"))
    with ExitStack() as stack:
        source = runner.run(
            "find data", lambda: stack.enter_context(settings.open_training_rows(runner))
        )
        executor = runner.run(
            "start cluster", lambda: stack.enter_context(settings.open_executor(distributed=True))
        )
        job = stages.plan(settings, source, executor, runner)
        checkpoints, save = stages.checkpoints_beside(out), partial(save_model, location=out)
        model = runner.run("fit", partial(stages.train, settings, job, checkpoints, save=save))
    runner.finish(f"Fitted {model.summary['rows']:,} rows.")
    return model.summary
