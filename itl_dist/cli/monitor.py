"""``itl monitor``."""

import json
import os
from typing import Annotated, Any

from typer import Exit, Option

from itl_dist._util.text import printable
from itl_dist.cli.display import notes, progress_bars, results
from itl_dist.cli.models import show_table, show_version
from itl_dist.cli.options import AsJson
from itl_dist.cli.run import HELD, ConfigPath

DECAYED = 4
"""The exit code when live coverage or loss has decayed beyond noise."""


def monitor(
    config: ConfigPath,
    as_json: AsJson = False,
    report: Annotated[
        str | None, Option(metavar="PAGE.html", help="Write a page here, not at monitor.report.")
    ] = None,
    recalibrate: Annotated[
        bool,
        Option("--recalibrate", help="Offer the gate a version calibrated on recent actuals."),
    ] = False,
) -> None:
    """Join past predictions to their actuals, and give coverage and loss.

    Exit codes: 4 on decay beyond noise, else 3 if a recalibration was held, else 0; 1 on an
    error. The config needs:

    \b
        score: {source: tomorrow.csv, out: predictions}
        monitor: {keys: [day, store]}
    """
    from itl_dist.workflows.config.file import Config
    from itl_dist.workflows.monitoring.run import locations
    from itl_dist.workflows.retrain.summary import headline

    if report and "://" not in report:
        report = os.path.abspath(report)
    locations(Config.read(config), report)  # Refuse a bad config before Prefect takes its seconds.
    with progress_bars() as progress:
        progress.stage("Starting the flow")
        from itl_dist.flows import monitoring
        from itl_dist.flows.runner import server_explained, shown_on

        with shown_on(progress), server_explained():
            result: Any = monitoring.monitor(os.path.abspath(config), report, recalibrate)
    if result.report:
        notes.print(f"Report: {result.report}")
    if outcome := result.recalibration:
        show_version(outcome.version, notes)
    if as_json:
        ended = outcome and {"version": outcome.number, "status": outcome.status}
        print(json.dumps(result.findings | {"recalibration": ended}, indent=1))
    else:
        _show(result.findings)
        if outcome:
            print(printable(headline(outcome)))
        elif result.status == "decayed":
            notes.print("To adjust the current version to these actuals, add --recalibrate.")
    if result.status == "decayed":
        raise Exit(DECAYED)
    if outcome and outcome.status != "promoted":
        raise Exit(HELD)


def _show(findings: dict[str, Any]) -> None:
    from itl_dist.workflows.monitoring import summary

    for title, rows in summary.tables(findings).items():
        results.print(title)
        show_table(
            rows[-2 * findings["window"]["periods"] :] if title.startswith("By period") else rows,
            results,
        )
        results.print()
    print(printable(summary.headline(findings)))
