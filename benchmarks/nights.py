"""Replay a table night by night through the retraining stages and the monitor.

The first run's newest rows are spoiled. Clean nights then count the runs that are held and the
false alarms. Each kind of spoiled night follows, each stays in the source, and a clean night comes
after it. Last, the clean nights' predictions meet actuals that are shifted until the 90% interval
covers 75% of them.
"""

import argparse
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from itl_dist._util.notices import Notice
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.monitoring.run import monitor
from itl_dist.workflows.retrain.run import Runner, retrain
from itl_dist.workflows.retrain.stages import RunResult

WEEK = 7
SPOILED_NIGHTS = 14


@dataclass(frozen=True)
class Panel:
    """A history, and the rows of each night after it."""

    history: pd.DataFrame
    nights: list[pd.DataFrame]
    target: str
    time: str | None
    keys: list[str]
    category: str
    number: str

    def spoilers(self) -> dict[str, Callable[[pd.DataFrame], pd.DataFrame]]:
        """Each way to spoil a night. With no time column, no date can be wrong."""
        y, x, label, rng = self.target, self.number, self.category, np.random.default_rng(0)
        labels = np.unique(self.history[label])
        swapped = dict(zip(labels, labels[::-1], strict=True))
        ways: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
            "targets all zero": lambda rows: rows.assign(**{y: 0.0}),
            "targets in other units": lambda rows: rows.assign(**{y: rows[y] * 10}),
            "targets negated": lambda rows: rows.assign(**{y: -rows[y]}),
            "targets shuffled": lambda rows: rows.assign(**{y: rng.permutation(rows[y])}),
            "targets missing": lambda rows: rows.assign(**{y: np.nan}),
            "half the rows lost": lambda rows: rows.sample(frac=0.5, random_state=0),
            "rows loaded twice": lambda rows: pd.concat([rows, rows]),
            "an input gone constant": lambda rows: rows.assign(**{x: rows[x].iloc[0]}),
            "an input all missing": lambda rows: rows.assign(**{x: rows[x].mask(rows[x].notna())}),
            "an input in other units": lambda rows: rows.assign(**{x: rows[x] / 1000}),
            "an input shifted": lambda rows: rows.assign(**{x: rows[x] + 3 * rows[x].mean()}),
            "categories renamed": lambda rows: rows.assign(**{label: "new " + rows[label]}),
            "categories swapped": lambda rows: rows.assign(**{label: rows[label].map(swapped)}),
        }
        if (when := self.time) is not None:
            year = pd.DateOffset(years=1)
            ways["dates a year ahead"] = lambda rows: rows.assign(**{when: rows[when] + year})
        return ways


def read_panel(data: Path, name: str, series: int, history: int, nights: int, skip: int) -> Panel:
    """Some series of a panel, with ``history`` periods before the nights, and ``skip`` after.

    Each row gains a numeric input: its series' mean over the 28 periods before it.
    """
    about = tomllib.loads((data / "panels.toml").read_text())[name]
    target, when, ids = about["target"], about["time"], about["series"]
    rows = pd.read_parquet(data / "panels" / f"{name}.parquet")[
        [when, *ids, *about["known"], target]
    ]
    rows = rows.astype({target: float} | dict.fromkeys(ids, "str"))
    earlier = rows.sort_values(when).groupby(ids)[target]
    rows["recent_mean"] = earlier.transform(lambda y: y.shift().rolling(28, min_periods=1).mean())
    times = np.unique(rows[when])[: -skip or None][-history - nights :]
    rows = rows[rows[when].isin(times)]
    number = rows.groupby(ids).ngroup()
    rows = rows[number.isin(np.random.default_rng(0).permutation(number.max() + 1)[:series])]
    later = [rows[rows[when] == night] for night in times[-nights:]]
    return Panel(
        rows[rows[when] < times[-nights]], later, target, when, [when, *ids], ids[-1], "recent_mean"
    )


def simulate(nights: int) -> Panel:
    """A table with no time column, which gains about 300 rows a night."""
    rng = np.random.default_rng(0)
    ends = np.cumsum([6000, *rng.poisson(300, nights)])
    size, age, region = (
        rng.lognormal(size=ends[-1]),
        rng.uniform(size=ends[-1]),
        rng.integers(0, 8, ends[-1]),
    )
    cost = np.sqrt(size) * (1 + age + region / 4) * rng.lognormal(3, 0.4, ends[-1])
    rows = pd.DataFrame({"size": size, "age": age, "region": region.astype(str), "cost": cost})
    history, *later = (rows[start:end] for start, end in zip([0, *ends], ends, strict=False))
    return Panel(history, later, "cost", None, ["size", "age"], "region", "age")


class Quiet(Runner):
    """Drift is expected here, and the report costs more than a warm run."""

    def run(self, name: str, stage: Callable[[], Any]) -> Any:
        """The result of any stage but the report."""
        return None if name == "report" else stage()

    def notice(self, notice: Notice) -> None:
        """Drop it."""


@dataclass
class Replay:
    """A project in a folder, whose source gains a file each night."""

    panel: Panel
    folder: Path
    model: dict[str, Any]
    files: int = 0

    def config(self, **monitoring: Any) -> Config:
        """The project's config, with these keys of the monitor."""
        values = {
            "data": {"source": "data", "target": self.panel.target},
            "model": self.model | {"time_column": self.panel.time, "n_jobs": 1},
            "registry": "models",
            "score": {"source": "next.parquet", "out": "predictions"},
            "monitor": {"keys": self.panel.keys, **monitoring},
        }
        (self.folder / "config.yaml").write_text(yaml.safe_dump(values))
        return Config.read(self.folder / "config.yaml")

    def night(self, rows: pd.DataFrame, following: pd.DataFrame | None = None) -> RunResult:
        """Add a file, retrain, and predict the ``following`` night if there is one."""
        (self.folder / "data").mkdir(exist_ok=True)
        rows.to_parquet(self.folder / "data" / f"{self.files:04}.parquet", index=False)
        self.files, config = self.files + 1, self.config()
        if following is None:
            config = config.model_copy(update={"score": None})
        else:
            following.drop(columns=self.panel.target).to_parquet(self.folder / "next.parquet")
        return retrain(config, Quiet(), executor=ThreadExecutor(1))

    def alarms(self, actuals: list[pd.DataFrame]) -> list[str]:
        """The monitor's alarms when these nights' actuals are all that has arrived."""
        pd.concat(actuals).to_parquet(self.folder / "actuals.parquet", index=False)
        config = self.config(actuals="actuals.parquet", predictions="predictions.parquet")
        return list(monitor(config, Quiet()).findings["alarms"])


def clean(replay: Replay, count: int) -> None:
    """The first run, whose newest targets are 0 if it has times, and ``count`` clean nights."""
    panel, nights, history = replay.panel, replay.panel.nights, replay.panel.history.copy()
    if panel.time is not None:
        history.loc[history[panel.time] == history[panel.time].max(), panel.target] = 0.0
    first = replay.night(history, nights[0])
    verdict = first.version.verdict
    print(f"First run: {first.status}", *verdict.reasons, *verdict.notes, flush=True)
    held = cold = 0
    for k in range(count):
        result = replay.night(nights[k], nights[k + 1] if k + 1 < count else None)
        held, cold = held + (result.status != "promoted"), cold + (result.version.start == "cold")
        if result.status != "promoted":
            print(f"  night {k + 1} held:", *result.version.verdict.reasons, flush=True)
    print(f"Clean nights held: {held} of {count}; cold fits: {cold}", flush=True)


def spoiled(replay: Replay, nights: Iterator[pd.DataFrame]) -> None:
    """Each kind of spoiled night, and a clean one after it."""
    print("| Spoiled night | Run | Next night | Verdict |\n|---|---|---|---|")
    for name, spoil in replay.panel.spoilers().items():
        bad, good = replay.night(spoil(next(nights))), replay.night(next(nights))
        reasons = "; ".join([*bad.version.verdict.reasons, *good.version.verdict.reasons])
        print(f"| {name} | {bad.status} | {good.status} | {reasons} |", flush=True)


def alarms(replay: Replay, count: int) -> None:
    """False alarms on the clean nights, and the delay after shifts that start a week apart."""
    panel, nights = replay.panel, replay.panel.nights[:count]
    made = pd.read_parquet(replay.folder / "predictions")
    made.to_parquet(replay.folder / "predictions.parquet")
    false = [k for k in range(1, count + 1) if replay.alarms(nights[:k])]
    rows = pd.concat(nights).merge(made, on=panel.keys)

    def coverage(part: pd.DataFrame, factor: float) -> float:
        return float((part[panel.target] * factor).between(part["q0.05"], part["q0.95"]).mean())

    print(
        f"Clean nights with an alarm: {len(false)} of {count} {false}",
        f"(coverage {coverage(rows, 1):.3f})",
    )
    for name, factors in (("up", np.geomspace(1, 8, 800)), ("down", np.geomspace(1, 0.1, 800))):
        delays = []
        for start in range(WEEK, count - WEEK + 1, WEEK):
            week = nights[start : start + WEEK]
            part = pd.concat(week).merge(made, on=panel.keys)
            factor = next((f for f in factors if coverage(part, f) <= 0.75), None)
            if factor is not None:
                shifted = [
                    night.assign(**{panel.target: night[panel.target] * factor}) for night in week
                ]
                days = (
                    k for k in range(1, WEEK + 1) if replay.alarms(nights[:start] + shifted[:k])
                )
                delays.append(f"{next(days, 'none')} (×{factor:.2f})")
        print(f"Nights to the alarm after a shift {name} to 75% coverage: {', '.join(delays)}")


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds panels.toml")
    parser.add_argument("--panel", default="chicago", help="a panel's name, or 'simulated'")
    parser.add_argument("--series", type=int, default=30)
    parser.add_argument("--history", type=int, default=520, help="periods before the first night")
    parser.add_argument("--nights", type=int, default=60, help="clean nights")
    parser.add_argument("--skip", type=int, default=0, help="periods to drop from the panel's end")
    parser.add_argument("--effort", default="normal", help="passed to each fit")
    parser.add_argument("--clean-only", action="store_true", help="add no spoiled nights")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and keep it")
    arguments = parser.parse_args()
    count, total = arguments.nights, arguments.nights + 2 * SPOILED_NIGHTS
    if arguments.panel == "simulated":
        panel = simulate(total)
    else:
        sizes = arguments.series, arguments.history, total, arguments.skip
        panel = read_panel(arguments.data, arguments.panel, *sizes)
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        replay = Replay(panel, folder, {"effort": arguments.effort})
        clean(replay, count)
        if not arguments.clean_only:
            spoiled(replay, iter(panel.nights[count:]))
        alarms(replay, count)
    print(f"CPU: {time.process_time():.0f} s")


if __name__ == "__main__":
    main()
