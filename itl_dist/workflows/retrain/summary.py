"""A run or a version in words and in rows, for the terminal and for Prefect."""

from typing import Any

from itl_dist.storage.registry.layout import Version
from itl_dist.workflows.retrain.stages import RunResult


def headline(result: RunResult) -> str:
    """One sentence on how a run ended."""
    number, reasons = result.number, "; ".join(result.version.verdict.reasons)
    served = f"Version {result.current} is" if result.current else "No version is"
    if result.status == "promoted":
        return f"Version {number} was promoted."
    if result.status == "held":
        return f"Version {number} was held: {reasons}. {served} current."
    if result.status == "overtaken":
        return f"Version {number} passed, but another came first. {served} current."
    why = f", which was held: {reasons}" if reasons and number != result.current else ""
    return f"Skipped: data and config are unchanged since version {number}{why}. {served} current."


def details(version: Version) -> list[str]:
    """Sentences on the fit, and on the comparison."""
    scores = version.scores
    lines = [f"Fitted {version.rows:,} rows from a {version.start} start."]
    if version.parent is not None:
        new = f"About {version.new_rows:,}" if version.new_rows else "No"
        lines.append(f"{new} rows are new since version {version.parent}.")
    for part, name in ((scores, "unseen"), (scores.get("new", {}), "new unseen")):
        if "loss_change" in part:
            lines.append(
                f"Loss against version {version.parent} on {part['rows']:,} {name} rows: "
                f"{part['loss_change']:+.2%} (standard error {part['loss_change_error']:.2%})."
            )
    return lines + [f"Note: {note}." for note in version.verdict.notes]


def score_rows(version: Version) -> list[dict[str, Any]]:
    """Each single score on the gate's rows, for the version and for its parent."""
    own, rival = version.scores.get("candidate", {}), version.scores.get("current")
    return [
        {"score": name.replace("_", " "), "candidate": value}
        | ({f"version {version.parent}": rival.get(name)} if rival else {})
        for name, value in own.items()
        if not isinstance(value, list)
    ]


def drift_rows(version: Version) -> list[dict[str, Any]]:
    """The columns, from the one that has moved most."""
    return [{"column": name, "drift": value} for name, value in version.drift.items()]
