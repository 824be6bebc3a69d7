"""Serve the retraining and monitoring flows on a schedule."""

import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

from prefect import get_client, serve
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.schedules import Cron, Interval
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.types.entrypoint import EntrypointType

from itl_dist._util.errors import InputError
from itl_dist.flows.monitoring import monitor
from itl_dist.flows.retraining import retrain
from itl_dist.flows.runner import artifact_key
from itl_dist.flows.server import local_server
from itl_dist.workflows.config.policy import Schedule

ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)
"""A run that falls due during another is cancelled. Prefect's default would queue it."""


def serve_retraining(
    config: str,
    schedule: Schedule,
    cluster: dict[str, Any],
    say: Callable[[str], None],
    monitored: bool = False,
) -> None:
    """Run the flows whenever they are due, until interrupted. Each run reads the config anew."""
    path = os.path.abspath(config)
    # Two folders may each hold a config of this name.
    name = artifact_key(path, hashlib.sha256(os.fsencode(path)).hexdigest()[:6])
    flows: list[tuple[Any, dict[str, Any]]] = [
        (retrain, cluster),
        *([(monitor, {})] if monitored else []),
    ]
    deployments = [
        flow.to_deployment(
            name,
            schedule=_clock(schedule),
            parameters={"config": path, **parameters},
            concurrency_limit=ONE_AT_A_TIME,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for flow, parameters in flows
    ]
    with ExitStack() as stack:
        if not PREFECT_API_URL.value():
            say("Starting a Prefect server")
            url = stack.enter_context(local_server())
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
            for deployment in deployments:
                _free_slot(deployment)
            say(f"Its pages are at {url.removesuffix('/api')}")
        say(f"Retraining by {Path(path).name} {schedule}, as itl-retrain/{name}. Ctrl-C stops.")
        if monitored:
            say(f"Monitoring at the same times, as itl-monitor/{name}.")
        serve(*deployments, print_starting_message=False)


def _clock(schedule: Schedule) -> Any:
    if schedule.interval is not None:
        return Interval(timedelta(seconds=schedule.interval), timezone=schedule.timezone)
    try:
        return Cron(str(schedule.cron), timezone=schedule.timezone)
    except ValueError:
        raise InputError(
            f"schedule.cron: {schedule.cron!r} is not a cron line such as '0 2 * * *'"
        ) from None


def _free_slot(deployment: Any) -> None:
    """After a power cut, the database counts a run whose lease went with the server's memory."""
    with get_client(sync_client=True) as client:
        update = GlobalConcurrencyLimitUpdate(active_slots=0)
        client.update_global_concurrency_limit(f"deployment:{deployment.apply()}", update)
