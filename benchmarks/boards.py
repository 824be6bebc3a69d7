"""The forecaster on tasks of public leaderboards, with default settings.

    python -m benchmarks.boards DATA [--tasks NAME ...]

DATA holds the protocol, boards.py, and boards/ with the tasks and their best scores.
"""

import argparse
import runpy
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.paper.markdown import geometric_mean, header, row
from itl_dist import InfiniteForecaster

DECILES = np.arange(1, 10) / 10


@dataclass
class Entry:
    """Fits on the first window of a task, and updates for each later one."""

    task: dict[str, Any]
    settings: dict[str, Any]
    model: InfiniteForecaster | None = None
    seconds: float = 0.0

    def __call__(self, history: pd.DataFrame, future: pd.DataFrame) -> np.ndarray:
        task, (history, future) = self.task, ending_together(self.task, history, future)
        X, y = history.drop(columns=task["target"]), history[task["target"]]
        if self.model is None:
            started = time.perf_counter()
            self.model = InfiniteForecaster(
                horizon=task["horizon"],
                time_column=task["time"],
                series_columns=task["series"],
                past_columns=task.get("past"),
                **self.settings,
            ).fit(X, y)
            self.seconds = time.perf_counter() - started
        else:
            self.model.update(X, y)
        return self.answer(future)

    def answer(self, future: pd.DataFrame) -> np.ndarray:
        """The deciles. After blank last targets, the rows past the horizon get its last."""
        assert self.model is not None
        name = self.task["time"]
        last = self.model.future()[name].max()
        return self.model.predict(future.assign(**{name: future[name].clip(upper=last)}), DECILES)


def ending_together(
    task: dict[str, Any], history: pd.DataFrame, future: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The series, each moved in time so that its future starts when the last one's does."""
    name, keys = task["time"], task["series"]
    starts = future.groupby(keys, observed=True)[name].min()
    if starts.nunique() == 1:
        return history, future
    clock = pd.date_range("1700-01-01", future[name].max(), freq=task["freq"], unit="us")
    shifts = pd.Series(
        clock.get_loc(starts.max()) - clock.get_indexer(starts), starts.index, name="shift"
    )

    def moved(rows: pd.DataFrame) -> pd.DataFrame:
        places = clock.get_indexer(rows[name]) + rows.join(shifts, on=keys)["shift"].to_numpy()
        return rows.assign(**{name: clock[places]})

    return moved(history), moved(future)


def main() -> None:
    """Print each task's score over the best entry's, and over the best that is not pretrained."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="*")
    args = parser.parse_args()
    protocol, ratios = runpy.run_path(str(args.data / "boards.py")), []
    tasks = {name: task for name, task in protocol["tasks"]().items() if "best" in task}
    header("Boards", "Task", "Score", "Over the best", "Over the best trained", "Fit, s")
    for name in args.tasks or tasks:
        entry = Entry(tasks[name], {})
        with warnings.catch_warnings(action="ignore"):
            score = protocol["score"](name, entry)
        ratios.append([score / tasks[name][best] for best in ("best", "best_trained")])
        row(name, f"{score:.5g}", *(f"{it:.3f}" for it in ratios[-1]), f"{entry.seconds:.0f}")
    row("Geometric mean", "", *(f"{geometric_mean(it):.3f}" for it in np.transpose(ratios)), "")


if __name__ == "__main__":
    main()
