"""``itl run``."""

from typing import Annotated

from typer import Argument

from itl_dist.cli.display import show_summary
from itl_dist.errors import InputError
from itl_dist.pipeline.config import Config


def run(config: Annotated[str, Argument(metavar="CONFIG", help="A YAML config.")]) -> None:
    """Run the Prefect flow once, on a Dask cluster."""
    registry = Config.read(config).registry
    if registry is None:
        raise InputError("registry: name the folder that keeps the models")
    from itl_dist.flows.training import train  # Prefect takes seconds to import.

    show_summary(train(config, registry))
