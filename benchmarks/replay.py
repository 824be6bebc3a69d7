"""flights_3m through the retraining flow: month by month, and warm against cold on 5% more rows.

The replay runs the Prefect flow, with a time column, and scores what is served on the month
that follows. The comparison runs the same stages on threads, and scores the suite's test rows.
"""

import argparse
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from benchmarks import suite
from itl_dist import ItlWarning, load
from itl_dist._util.notices import Notice
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.retrain.run import Runner, retrain

TARGET, TIME = "delay", "date"


class Stopwatch(Runner):
    """Adds up the seconds of each stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def run(self, name: str, stage: Callable[[], Any]) -> Any:
        """See `Runner`."""
        start, result = time.perf_counter(), stage()
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start
        return result

    def notice(self, notice: Notice) -> None:
        """New airports and drift are expected here."""


def configure(folder: Path, registry: str, **sections: Any) -> Path:
    """Write a config for the files in ``folder / "data"``."""
    (folder / "data").mkdir(exist_ok=True)
    values = {"data": {"source": "data", "target": TARGET}, "registry": registry, **sections}
    path = folder / f"{registry}.yaml"
    path.write_text(yaml.safe_dump(values))
    return path


def score(registry: Path, rows: pd.DataFrame) -> tuple[float, float]:
    """The pinball loss and coverage error of a registry's current version."""
    y, quantiles = rows[TARGET].to_numpy(), load(registry).predict(rows, levels=suite.LEVELS)
    return suite.pinball(y, quantiles), suite.coverage_error(y, quantiles)


def replay(flights: pd.DataFrame, folder: Path, workers: int) -> None:
    """Add one month's file at a time, and run the flow."""
    from itl_dist.flows.retraining import retrain as flow
    from itl_dist.flows.runner import shown_on

    config = configure(folder, "models", model={"time_column": TIME}, cluster={"workers": workers})
    months = list(flights.groupby(flights[TIME].dt.to_period("M")))
    months = [it for it in months if len(it[1]) > 0.1 * len(months[0][1])]
    print(
        "| Month | Rows | Start | Outcome | Seconds | Gate: loss change | Gate: coverage error |",
        end="",
    )
    print(" Next month's pinball | Against the first version |\n" + "|---" * 9 + "|")
    for k, (month, rows) in enumerate(months):
        rows.to_parquet(folder / "data" / f"{month}.parquet", index=False)
        start = time.perf_counter()
        with shown_on(Stopwatch()):
            outcome = flow(str(config))
        seconds, version, ahead = time.perf_counter() - start, outcome.version, ["", ""]
        if outcome.current and k + 1 < len(months):
            served, first = (
                score(folder / it, months[k + 1][1])[0]
                for it in ("models", "models/versions/1/model.zarr")
            )
            ahead = [f"{served:.4f}", f"{served / first:.3f}"]
        scores = version.scores
        cells = [month, f"{version.rows:,}", version.start]
        cells += [": ".join([outcome.status, *version.verdict.reasons]), f"{seconds:.0f}"]
        cells += [f"{scores['loss_change']:+.1%}" if "loss_change" in scores else ""]
        cells += [f"{scores['candidate']['coverage_error']:.3f}", *ahead]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def warm_against_cold(flights: pd.DataFrame, folder: Path, threads: int) -> None:
    """Fit a first version, add 5% more rows, and retrain from it in both ways."""
    test, training = flights[: len(flights) // 5], flights[len(flights) // 5 :]
    cut, executor = round(len(training) / 1.05), ThreadExecutor(threads)
    configs = {
        name: Config.read(configure(folder, name, retrain={"warm_start": name == "warm"}))
        for name in ("cold", "warm")
    }
    training[:cut].to_parquet(folder / "data" / "first.parquet", index=False)
    retrain(configs["cold"], Stopwatch(), executor=executor)
    shutil.copytree(folder / "cold", folder / "warm")
    training[cut:].to_parquet(folder / "data" / "more.parquet", index=False)
    print("| Start | Outcome | Fit, s | Against cold | Whole run, s | Against cold |", end="")
    print(" Test pinball | Against cold | Coverage error |\n" + "|---" * 9 + "|")
    cold: list[float] = []
    for name, config in configs.items():
        watch = Stopwatch()
        outcome = retrain(config, watch, executor=executor)
        # A held version is scored too, so that the table never shows its parent in its place.
        pinball, coverage = score(folder / name / f"versions/{outcome.number}/model.zarr", test)
        figures = [watch.seconds["fit"], sum(watch.seconds.values()), pinball]
        cold = cold or figures
        cells = [f"{it:.4g} | {it / base:.3f}" for it, base in zip(figures, cold, strict=True)]
        cells = [outcome.version.start, outcome.status, *cells, f"{coverage:.4f}"]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds suite.toml")
    parser.add_argument("--part", choices=["replay", "warm"], help="run this part alone")
    parser.add_argument("--rows", type=int, help="use a random sample of this many rows")
    parser.add_argument("--cores", type=int, default=2, help="workers, or threads")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ItlWarning)  # Each month brings a few new airports.
    X, y = suite.read(arguments.data, "quantile", "flights_3m")
    flights = X.assign(**{TARGET: y}).sample(frac=1, random_state=0)[: arguments.rows]
    for name, part in (("warm", warm_against_cold), ("replay", replay)):
        if arguments.part in (None, name):
            with tempfile.TemporaryDirectory() as folder:
                part(flights, Path(folder), arguments.cores)
            print()


if __name__ == "__main__":
    main()
