"""Retrain behind the gate, as `itl run` does: python flows/retrain.py CONFIG"""

import sys

import typer

from itl_dist.cli.run import HELD
from itl_dist.flows.retraining import retrain


def main(config: str, force: bool = False) -> None:
    """Run the flow once, with Prefect's own log."""
    sys.exit(HELD if retrain(config, force).status in ("held", "overtaken") else 0)


if __name__ == "__main__":
    typer.run(main)
