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


def _cluster(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Cluster")


Workers = Annotated[int | None, _cluster("N", "Start this many Dask workers on this machine.")]
MemoryLimit = Annotated[str | None, _cluster("SIZE", "Memory for each of them, as in 2GB.")]
Scheduler = Annotated[str | None, _cluster("ADDRESS", "Use a running Dask scheduler instead.")]
Staging = Annotated[
    str | None, _cluster("FOLDER", "A folder or URL that its workers share, for CSV rows.")
]


def _reading(flag: str, metavar: str, text: str) -> Any:
    return Option(flag, metavar=metavar, help=text, rich_help_panel="Reading (detected by default)")


Separator = Annotated[str | None, _reading("--separator", "CHAR", "Such as ';', or tab.")]
Decimal = Annotated[str | None, _reading("--decimal", ".|,", "The decimal mark.")]
Encoding = Annotated[str | None, _reading("--encoding", "NAME", "Such as utf-8 or cp1251.")]
HeaderLine = Annotated[int | None, _reading("--header-line", "N", "The line of the column names.")]
DateOrder = Annotated[str | None, _reading("--date-order", "dmy|mdy|ymd", "How to read 01/02/24.")]
Missing = Annotated[
    list[str] | None, _reading("--missing", "TEXT", "Also means missing, as in -999. Repeatable.")
]
Types = Annotated[
    list[str] | None,
    _reading("--type", "COL=KIND", "A column is a number, category or timestamp. Repeatable."),
]


def _rows(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Rows")


Where = Annotated[
    str | None, _rows("SQL", "Only these rows, as in \"day >= '2024-01-01' AND shop IN (1, 2)\".")
]
Snapshot = Annotated[
    int | None, _rows("N", "A Delta version or an Iceberg snapshot id, if not the newest.")
]

_READING = {
    "where": Where,
    "snapshot": Snapshot,
    "separator": Separator,
    "decimal": Decimal,
    "encoding": Encoding,
    "header_line": HeaderLine,
    "date_order": DateOrder,
    "missing": Missing,
    "staging": Staging,
}
_CLUSTER = {"workers": Workers, "memory_limit": MemoryLimit, "scheduler": Scheduler}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags for reading its DATA, and those of the cluster.

    It finds their values in its context's ``params``, by `data_section` and `cluster_section`.
    """
    signature = inspect.signature(command)
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in (_CLUSTER | _READING).items()
    ]

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        command(**{name: flags[name] for name in signature.parameters})

    parameters = [*signature.parameters.values(), *shared]
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    return run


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
        "random_state": flags["seed"],
        "effort": flags["effort"],
    }


def cluster_section(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a config's ``cluster`` that a command's parsed flags give."""
    return {name: flags[name] for name in _CLUSTER}
