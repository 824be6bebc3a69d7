"""Progress, notices and summaries on the terminal."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.text import printable

_MAIN_COLUMNS = {
    "loss": "loss",
    "naive_loss": "naive",
    "recent_loss": "recent",
    "bias": "bias",
    "wape": "WAPE",
    "mase": "MASE",
    "scaled_quantile_loss": "scaled",
    "service_0.95": "served 0.95",
}


class PlainConsole(Console):
    """Shows each string, in a line or in a table, as it is: never as markup or as an escape."""

    def render_str(self, text: str, **options: Any) -> Text:
        options |= {"markup": False, "highlight": False, "emoji": False}
        return super().render_str(printable(text), **options)


notes = PlainConsole(stderr=True, soft_wrap=True)
results = PlainConsole()


class Bars(Monitor):
    """One bar for each stage on a terminal, and one line for each in a log."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.passes = progress, 0
        self.bar: TaskID | None = None

    def stage(self, name: str) -> None:
        self.finish()
        self.bar, self.passes = self.progress.add_task(printable(name), total=None, detail=""), 0
        if not notes.is_terminal:
            notes.print(name)

    def step(self, objective: float) -> None:
        self.passes += 1
        if self.bar is not None:
            self.progress.update(self.bar, detail=f"pass {self.passes}, objective {objective:.5g}")

    def inform(self, text: str) -> None:
        notes.print(text)

    def notice(self, notice: Notice) -> None:
        show_notices([notice])

    def finish(self) -> None:
        """Fill the current bar."""
        if self.bar is not None:
            self.progress.update(self.bar, total=1, completed=1)


@contextmanager
def progress_bars(hidden: bool = False) -> Iterator[Monitor]:
    """A monitor that draws on standard error. Hide the bars if they would overwrite results."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}"),
    )
    with Progress(
        *columns, console=notes, disable=hidden or not notes.is_terminal, redirect_stdout=False
    ) as progress:
        bars = Bars(progress)
        yield bars
        bars.finish()


def show_notices(notices: Iterable[Notice]) -> None:
    """A line for each, on standard error."""
    for notice in notices:
        notes.print(f"notice: {notice}")


def show_summary(summary: Mapping[str, Any]) -> None:
    """The closing lines of a fit."""
    solver, chosen = summary["solver"], summary["chosen"]
    notes.print(f"Fitted {summary['rows']:,} rows in {summary['seconds']:.1f} s.")
    if "origin" in summary:
        notes.print(
            f"{summary['series']:,} series in steps of {summary['frequency']}, with the origin "
            f"at {summary['origin']}."
        )
    if "kernel" in chosen:
        ridge = (
            f", regularization {chosen['regularization']:.3g}" if chosen["regularization"] else ""
        )
        notes.print(f"Kernel {chosen['kernel']}{ridge}.")
        notes.print(f"Solver: {solver['stop']}, after {solver['passes']} passes with tuning.")
    else:
        notes.print(
            f"The path has {solver['iterations']} pieces. Default level: {chosen['level']:g}."
        )
    if summary["held_out"]:
        notes.print("Scores on held-out rows, each under a calibration that had not seen it:")
        show_scores(summary["held_out"], notes)


def show_scores(scores: Mapping[str, Any], console: Console) -> None:
    """Single scores a line each, then a table of those that have a value for each level."""
    single = {name: value for name, value in scores.items() if not isinstance(value, list | dict)}
    by_level = {name: values for name, values in scores.items() if isinstance(values, list)}
    width = max(map(len, single), default=0)
    for name, value in single.items():
        console.print(f"  {name.replace('_', ' '):<{width}} {_cell(value, 5)}")
    if len(by_level["levels"]) > 1:
        _show_columns({"levels": by_level["levels"]} | by_level, console, 5)
    show_tables(scores, console)


def show_tables(scores: Mapping[str, Any], console: Console) -> None:
    """Scores by class, by target, or by a forecaster's steps. A wide table shows its main ones."""
    for key, table in scores.items():
        if not isinstance(table, dict) or key == "targets":
            continue
        first = next(iter(table))
        names = _MAIN_COLUMNS if len(table) > 5 else {it: it for it in table}
        shown = {short: table[name] for name, short in names.items() if name in table}
        console.print()
        _show_columns({first: table[first]} | shown, console, 3)


def _show_columns(columns: Mapping[str, list[Any]], console: Console, digits: int) -> None:
    names = (name.replace("_by_level", "").replace("_", " ") for name in columns)
    table = Table(
        *(Column(name, overflow="fold") for name in names), box=None, collapse_padding=True
    )
    for row in zip(*columns.values(), strict=True):
        table.add_row(*(_cell(value, digits) for value in row))
    console.print(table)


def _cell(value: Any, digits: int) -> str:
    return (
        "" if value is None else f"{value:.{digits}g}" if isinstance(value, float) else str(value)
    )
