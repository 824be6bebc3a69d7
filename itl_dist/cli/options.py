"""Arguments that several commands take."""

from typing import Annotated

from typer import Argument, Option

Data = Annotated[str, Argument(metavar="DATA", help="Parquet or CSV: a file, a folder or a glob.")]
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A stored model.")]
Workers = Annotated[
    int | None, Option(help="Start this many Dask workers here.", rich_help_panel="Cluster")
]
MemoryLimit = Annotated[
    str | None,
    Option(help="Memory for each of those workers, as in 2GB.", rich_help_panel="Cluster"),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Use a running Dask scheduler.", rich_help_panel="Cluster"),
]
