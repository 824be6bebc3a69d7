"""The flow that fits a model and stores it. A task is a stage, never an iteration."""

from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from itl_dist.pipeline import train as stages
from itl_dist.pipeline.config import Config
from itl_dist.pipeline.resources import open_executor
from itl_dist.store.models import save_model
from itl_dist.training.context import Monitor


@flow(name="itl-train")
def train(config: str, out: str) -> dict[str, Any]:
    """Fit the model of the config file at ``config``, store it at ``out``, and describe it."""
    settings = Config.read(config)
    with (
        settings.data.open(Monitor()) as source,
        open_executor(settings.cluster, True) as executor,
    ):
        job = stages.plan(settings, source, executor, Monitor())
        model = task(name="fit", cache_policy=NO_CACHE)(stages.train)(settings, job)
    task(name="store", cache_policy=NO_CACHE)(save_model)(model, out)
    return model.summary
