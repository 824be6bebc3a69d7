"""``itl models``."""

import json
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from rich.table import Table
from typer import Argument, Option, Typer, echo

from itl_dist._util.errors import InputError
from itl_dist._util.text import printable
from itl_dist.cli.display import PlainConsole
from itl_dist.cli.options import AsJson

if TYPE_CHECKING:
    from itl_dist.storage.registry.layout import Index, Version
    from itl_dist.storage.registry.versions import Registry

app = Typer(no_args_is_help=True, help="Look at a registry's versions, and choose the current one.")

Location = Annotated[str, Argument(metavar="REGISTRY", help="The folder that `itl run` fills.")]


@app.command("list")
def list_versions(location: Location, as_json: AsJson = False) -> None:
    """List the versions, oldest first, with their scores on the gate's rows."""
    registry = _open(location)
    index = registry.index()
    records = [_record(registry, index, number) for number in sorted(index.versions)]
    if as_json:
        echo(json.dumps(records, indent=1))
    elif not records:
        echo(f"{registry} has no version yet.")
    else:
        show_table([_row(record) for record in records], _console())
        for record in records:
            if record["status"] == "held":
                reasons = "; ".join(record["verdict"]["reasons"])
                echo(printable(f"Version {record['version']} was held: {reasons}."))


@app.command()
def show(
    location: Location,
    version: Annotated[int | None, Argument(help="By default the current one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show one version: its data, config, scores, drift and the gate's verdict."""
    registry = _open(location)
    index = registry.index()
    number = (index.current or max(index.versions, default=None)) if version is None else version
    if number is None:
        raise InputError(f"{registry} has no version yet")
    registry.require(index, number)
    record = _record(registry, index, number)
    if as_json:
        echo(json.dumps(record, indent=1))
        return
    reasons = "; ".join(record["verdict"]["reasons"])
    record |= {"config": json.dumps(record["config"], ensure_ascii=False)}
    record |= {"gate": f"held: {reasons}" if reasons else "passed"}
    for name in (
        "version",
        "status",
        "gate",
        "created",
        "parent",
        "model",
        "fingerprint",
        "config",
    ):
        echo(printable(f"{name:<12} {record[name] or '-'}"))
    show_version(registry.version(number), _console())


@app.command()
def promote(location: Location, version: Annotated[int, Argument(help="Its number.")]) -> None:
    """Make a version current, even one that the gate held."""
    echo(f"Version {_open(location).promote(version).current} is current.")


@app.command()
def rollback(location: Location) -> None:
    """Serve again the version that was current before this one."""
    echo(f"Version {_open(location).rollback().current} is current.")


@app.command()
def prune(
    location: Location,
    keep: Annotated[int, Option(min=0, help="How many of the newest versions to keep.")],
) -> None:
    """Delete old versions, but never the current one or the one that rollback would restore."""
    dropped = _open(location).prune(keep)
    echo(f"Deleted versions: {', '.join(map(str, dropped)) or 'none'}.")


def show_version(version: "Version", console: Console) -> None:
    """A summary of a version's run, its scores, and the columns that moved most."""
    from itl_dist.workflows.retrain import summary

    for line in summary.details(version):
        console.print(line, soft_wrap=True)
    for rows in (summary.score_rows(version), summary.drift_rows(version)[:5]):
        if rows:
            show_table(rows, console)


def _open(location: str) -> "Registry":
    from itl_dist.storage.registry.versions import Registry

    return Registry.at(location)


def _console() -> Console:
    console = PlainConsole()
    if not console.is_terminal:
        console.width = 200
    return console


def _record(registry: "Registry", index: "Index", number: int) -> dict[str, Any]:
    place = {"version": number, "status": index.status(number), "model": registry.path(number)}
    return place | registry.version(number).model_dump(mode="json")


def _row(record: dict[str, Any]) -> dict[str, Any]:
    scores = record["scores"].get("candidate", {})
    return {
        "version": record["version"],
        "status": record["status"],
        "created (UTC)": record["created"][:16].replace("T", " "),
        **{name: record[name] for name in ("parent", "start", "rows")},
        **{name: scores.get(name) for name in ("loss", "skill")},
    }


def show_table(rows: list[dict[str, Any]], console: Console) -> None:
    """Rows under the first one's keys."""

    def text(value: Any) -> str:
        return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    table = Table(*rows[0], box=None)
    for row in rows:
        table.add_row(*map(text, row.values()))
    console.print(table)
