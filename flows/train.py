"""Fit one model on a Dask cluster and store it: python flows/train.py CONFIG MODEL"""

import typer

from itl_dist.flows.training import train


def main(config: str, out: str) -> None:
    """Run the flow once, with Prefect's own log."""
    print(f"Fitted {train(config, out)['rows']:,} rows, and saved {out}")


if __name__ == "__main__":
    typer.run(main)
