"""Serve the retraining and monitoring flows on a schedule."""

import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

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
from itl_dist.flows.server import USUAL_PORT, local_server, stored_password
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
            schedule=_prefect_schedule(schedule),
            parameters={"config": path, **parameters},
            concurrency_limit=ONE_AT_A_TIME,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for flow, parameters in flows
    ]
    with ExitStack() as stack:
        if not PREFECT_API_URL.value():
            say("Starting a Prefect server")
            password, place = stored_password()
            client = stack.enter_context(local_server(USUAL_PORT, password, {}))
            stack.enter_context(temporary_settings(client))
            for deployment in deployments:
                _free_slot(deployment)
            pages = client["PREFECT_API_URL"].removesuffix("/api")
            say(f"Its pages are at {pages}, and its password is in {place}")
        say(f"Retraining by {Path(path).name} {schedule}, as itl-retrain/{name}. Ctrl-C stops.")
        if monitored:
            say(f"Monitoring at the same times, as itl-monitor/{name}.")
        serve(*deployments, print_starting_message=False)


def _prefect_schedule(schedule: Schedule) -> Any:
    if schedule.interval is not None:
        # Intervals count from a fixed Monday. By default, each restart would begin a new wait.
        anchor = datetime(2024, 1, 1, tzinfo=ZoneInfo(schedule.timezone))
        return Interval(timedelta(seconds=schedule.interval), anchor, schedule.timezone)
    try:
        return Cron(str(schedule.cron), timezone=schedule.timezone)
    except ValueError:
        raise InputError(
            f"schedule.cron: {schedule.cron!r} is not a cron line such as '0 2 * * *'"
        ) from None


def _free_slot(deployment: Any) -> None:
    """Reset the count of running flows, in which a server that was killed may have left one."""
    with get_client(sync_client=True) as client:
        update = GlobalConcurrencyLimitUpdate(active_slots=0)
        client.update_global_concurrency_limit(f"deployment:{deployment.apply()}", update)
