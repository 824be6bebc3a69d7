"""The entry point: its commands, and the one line that a failure prints."""

import os
import signal
import sys

import typer

from itl_dist import __version__
from itl_dist._util.errors import ItlError
from itl_dist._util.signals import shutdown_deadline
from itl_dist._util.text import printable, shortened
from itl_dist.cli import (
    backtest,
    explain,
    export,
    fit,
    forecast,
    models,
    monitor,
    run,
    score,
    serve,
)

LONGEST_ERROR = 2000
SHUTDOWN_SECONDS = 20
"""Prefect tries for minutes to tell a server about a stop, though the same signal has ended it."""

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    fit.fit,
    score.predict,
    score.evaluate,
    score.calibrate,
    explain.explain,
    explain.rates,
    explain.importance,
    explain.coefficients,
    forecast.forecast,
    forecast.update,
    backtest.backtest,
    run.run,
    run.schedule,
    monitor.monitor,
    serve.serve,
    export.export,
):
    app.command()(command)
app.add_typer(models.app, name="models")


@app.callback(invoke_without_command=True)
def itl(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """One model for every quantile, expectile, misclassification cost or outlier share.

    Start with: itl fit sales.csv --target units --out model.zarr

    Then: itl predict model.zarr tomorrow.csv --levels 0.05,0.5,0.95
    """
    if version:
        typer.echo(f"itl-dist {__version__}")
        raise typer.Exit


def main() -> None:
    """Run the command line."""
    # Leave through every `with` block, so that servers stop and staged files are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    shutdown_deadline(SHUTDOWN_SECONDS)
    try:
        app(prog_name="itl")
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ItlError, OSError) as error:
        message = shortened(" ".join(str(error).split()), LONGEST_ERROR)
        sys.exit(f"error: {printable(message)}")
