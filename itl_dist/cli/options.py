"""Arguments that several commands take."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Argument, Option

from itl_dist._util.errors import InputError

Data = Annotated[
    str,
    Argument(metavar="DATA", help="CSV, Parquet, zarr, Delta or Iceberg: a path, a glob or a URL."),
]
ModelPath = Annotated[
    str, Argument(metavar="MODEL", help="A stored model, or a registry for its current version.")
]
Out = Annotated[
    str | None, Option(metavar="FILE", help="A .csv, .parquet or .zarr, here or at a URL.")
]
AsJson = Annotated[bool, Option("--json", help="Print the results as JSON.")]


def _column(text: str) -> Any:
    return Option(metavar="COL", help=text)


Keep = Annotated[list[str] | None, _column("Copy to the output. Repeatable.")]
Target = Annotated[
    list[str] | None,
    _column(
        "The true values, if not named as in training. Or one of several targets, to use alone."
    ),
]
OneTarget = Annotated[str | None, _column("Of several targets, only this one.")]
Segments = Annotated[list[str] | None, _column("For a forecaster: scores by this. Repeatable.")]
Weight = Annotated[str | None, _column("The rows' weights, if not named as in training.")]


def _cluster(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Cluster")


Workers = Annotated[int | None, _cluster("N", "Share this machine's cores among N Dask workers.")]
MemoryLimit = Annotated[str | None, _cluster("SIZE", "Memory for each of them, as in 2GB.")]
Scheduler = Annotated[str | None, _cluster("ADDRESS", "Use a running Dask scheduler instead.")]


def _reading(kind: Any, flag: str, metavar: str, text: str) -> Any:
    panel = "Reading (detected by default)"
    return Annotated[kind | None, Option(flag, metavar=metavar, help=text, rich_help_panel=panel)]


def _flag(kind: Any, metavar: str, text: str, panel: str | None = None) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=text, rich_help_panel=panel)]


_CLUSTER = {"workers": Workers, "memory_limit": MemoryLimit, "scheduler": Scheduler}
_READING = {
    "where": _flag(
        str, "SQL", "Only these rows, as in \"day >= '2024-01-01' AND shop IN (1, 2)\".", "Rows"
    ),
    "snapshot": _flag(
        int, "N", "A Delta version or an Iceberg snapshot id, if not the newest.", "Rows"
    ),
    "separator": _reading(str, "--separator", "CHAR", "Such as ';', or tab."),
    "decimal": _reading(str, "--decimal", ".|,", "The decimal mark."),
    "encoding": _reading(str, "--encoding", "NAME", "Such as utf-8 or cp1251."),
    "header_line": _reading(int, "--header-line", "N", "The line of the column names."),
    "date_order": _reading(str, "--date-order", "dmy|mdy|ymd", "How to read 01/02/24."),
    "missing": _reading(
        list[str], "--missing", "TEXT", "Also means missing, as in -999. Repeatable."
    ),
    "staging": _flag(
        str, "FOLDER", "A folder or URL that its workers share, for CSV rows.", "Cluster"
    ),
}
_FITTING = {
    "target": _flag(
        list[str], "COL", "The column to predict. Repeatable for quantiles. Level sets need none."
    ),
    "task": _flag(
        str, "NAME", "quantile (the default), expectile, cost, level-set, svr, lasso or forecast."
    ),
    "drop": _flag(list[str], "COL", "Not an input, as an identifier. Repeatable."),
    "weight": _flag(str, "COL", "The rows' weights."),
    "time": _flag(str, "COL", "The time. The newest rows are held out by it."),
    "series": _flag(list[str], "COL", "To forecast: a column that tells series apart. Repeatable."),
    "past": _flag(list[str], "COL", "To forecast: a column not known in advance. Repeatable."),
    "frequency": _flag(
        str, "OFFSET", "To forecast: add up the rows of each D, B, W, MS and so on."
    ),
    "missing_periods": _flag(
        str, "NAME", "To forecast: periods with no row are auto, zero or unknown."
    ),
    "holidays": _flag(str, "CODE", "To forecast: a country, such as DE, or a column of them."),
    "censored": _flag(str, "COL", "True where the real value is at least the target."),
    "seed": _flag(int, "N", "The seed of every random choice: 0 by default."),
    "effort": _flag(str, "NAME", "How long to train: fast, normal (the default) or thorough."),
    "config": _flag(str, "FILE", "YAML settings. Flags win."),
    "types": _reading(
        list[str], "--type", "COL=KIND", "A column is a number, category or timestamp. Repeatable."
    ),
}


def _with_flags(shared: Mapping[str, Any], command: Callable[..., None]) -> Callable[..., None]:
    """Give a command more flags, whose values it finds in its context's ``params``."""
    signature = inspect.signature(command)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in shared.items()
    ]

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        command(**{name: flags[name] for name in signature.parameters})

    parameters = [*signature.parameters.values(), *added]
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    return run


reads_data = functools.partial(_with_flags, _CLUSTER | _READING)
fits = functools.partial(_with_flags, _FITTING | _CLUSTER | _READING)


def data_section(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a config's ``data`` that a command's parsed flags give for reading its DATA."""
    section = {name: flags.get(name) for name in _READING}
    section["missing"] = list(section["missing"] or ()) or None
    pairs = [given.rpartition("=") for given in flags.get("types") or ()]
    if bad := [kind for name, _, kind in pairs if not name]:
        raise InputError(f"--type takes COL=number, COL=category or COL=timestamp, not {bad[0]!r}")
    return section | {
        "source": flags["data"],
        "types": {pair[0]: pair[2] for pair in pairs} or None,
    }


def model_section(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a config's ``model`` that the parsed flags of a command that fits give."""
    return {
        "task": flags["task"],
        "time_column": flags["time"],
        "series_columns": list(flags["series"] or ()) or None,
        "past_columns": list(flags["past"] or ()) or None,
        "frequency": flags["frequency"],
        "missing_periods": flags["missing_periods"],
        "holidays": flags["holidays"],
        "censored_column": flags["censored"],
        "random_state": flags["seed"],
        "effort": flags["effort"],
    }


def cluster_section(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a config's ``cluster`` that a command's parsed flags give."""
    return {name: flags[name] for name in _CLUSTER}
