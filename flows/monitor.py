"""Score past predictions, as `itl monitor` does: python flows/monitor.py CONFIG"""

import sys

import typer

from itl_dist.cli.monitor import DECAYED
from itl_dist.flows.monitoring import monitor


def main(config: str, report: str | None = None, recalibrate: bool = False) -> None:
    """Run the flow once, with Prefect's own log."""
    sys.exit(DECAYED if monitor(config, report, recalibrate).status == "decayed" else 0)


if __name__ == "__main__":
    typer.run(main)
