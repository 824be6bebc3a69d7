"""``itl run`` and ``itl schedule``."""

import os
from typing import Annotated, Any

from typer import Argument, Exit, Option

from itl_dist._util.errors import InputError
from itl_dist._util.text import printable
from itl_dist.cli import options
from itl_dist.cli.display import notes, progress_bars
from itl_dist.cli.models import show_version

HELD = 3
"""The exit code of a run whose candidate was kept but not promoted."""

ConfigPath = Annotated[str, Argument(metavar="CONFIG", help="A YAML config.")]


def run(
    config: ConfigPath,
    force: Annotated[
        bool, Option("--force", help="Fit even if nothing changed, or the columns did.")
    ] = False,
    workers: options.Workers = None,
    memory_limit: options.MemoryLimit = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Retrain once, and promote the new model unless the gate holds it.

    This is a Prefect flow on a Dask cluster. It starts both on this machine, unless
    PREFECT_API_URL and --scheduler name running ones. Exit codes: 0 if the model was promoted
    or nothing had changed, 3 if it was held, 1 on an error.

    The smallest config, whose paths are relative to its folder:

    \b
        data: {source: sales.csv, target: units}
        registry: models
    """
    from itl_dist.workflows.retrain.summary import headline

    cluster = {"workers": workers, "memory_limit": memory_limit, "scheduler": scheduler}
    _read(config, cluster)
    with progress_bars() as monitor:
        monitor.stage("Starting the flow")
        from itl_dist.flows.retraining import retrain
        from itl_dist.flows.runner import server_explained, shown_on

        with shown_on(monitor), server_explained():
            result: Any = retrain(os.path.abspath(config), force, scheduler, workers, memory_limit)
    if result.status != "unchanged":
        show_version(result.version, notes)
    if result.report:
        notes.print(f"Report: {result.report}")
    if result.exported:
        notes.print(f"ONNX file: {result.exported}")
    if result.predictions:
        notes.print(f"Predictions: {result.predictions}")
    print(printable(headline(result)))
    if result.status in ("held", "overtaken"):
        raise Exit(HELD)


def schedule(
    config: ConfigPath,
    workers: options.Workers = None,
    memory_limit: options.MemoryLimit = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Retrain on the config's schedule, and monitor if it says how, until interrupted.

    Unless PREFECT_API_URL names a Prefect server, one is started on this machine's loopback.
    A run that falls due while another is going is cancelled. The config needs one of:

    \b
        schedule: {interval: 86400}
        schedule: {cron: "0 2 * * *", timezone: Europe/Paris}
    """
    cluster = {"workers": workers, "memory_limit": memory_limit, "scheduler": scheduler}
    settings = _read(config, cluster)
    when, monitored = settings.schedule, settings.monitor is not None
    if when is None:
        raise InputError('schedule: say when, as in {interval: 86400} or {cron: "0 2 * * *"}')
    from itl_dist.flows.runner import server_explained
    from itl_dist.flows.serving import serve_retraining

    with server_explained():
        serve_retraining(config, when, cluster, notes.print, monitored)


def _read(path: str, cluster: dict[str, Any]) -> Any:
    """Refuse a bad config now, since Prefect takes seconds to start."""
    from itl_dist.workflows.config.file import Config
    from itl_dist.workflows.retrain.run import registry_of

    config = Config.read(path, cluster=cluster)
    registry_of(config)
    return config
