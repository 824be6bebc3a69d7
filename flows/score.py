"""Score a batch with the current version: python flows/score.py CONFIG DATA OUT --level 0.9"""

import typer

from itl_dist.flows.scoring import score


def main(
    config: str,
    data: str,
    out: str,
    level: list[float] | None = None,
    keep: list[str] | None = None,
) -> None:
    """Run the flow once, with Prefect's own log. --level and --keep are repeatable."""
    print(f"Wrote {score(config, data, out, level, keep):,} rows to {out}")


if __name__ == "__main__":
    typer.run(main)
