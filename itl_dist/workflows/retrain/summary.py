"""A run or a version in words and in rows, for the terminal and for Prefect."""

from typing import Any

from itl_dist.storage.registry.layout import Version
from itl_dist.workflows.retrain.stages import RECALIBRATED, UPDATED, RunResult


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
    if version.start == RECALIBRATED:
        lines = [f"Recalibrated version {version.parent} on {version.new_rows:,} recent actuals."]
    if version.start == UPDATED:
        return [f"Moved the origin of version {version.parent}, whose scores these are."]
    for key, name in (("", "unseen"), ("recent", "recent unseen"), ("new", "new unseen")):
        subset = scores.get(key, {}) if key else scores
        if "loss_change" in subset:
            lines.append(
                f"Loss against version {version.parent} on {subset['rows']:,} {name} rows: "
                f"{subset['loss_change']:+.2%} (standard error {subset['loss_change_error']:.2%})."
            )
    if (future := scores.get("future", {})).get("rows"):
        trial = future["candidate"]
        miss = (
            f", coverage error {trial['coverage_error']:.3f}" if "coverage_error" in trial else ""
        )
        lines.append(
            f"A trial fit without the last {future['periods']} periods forecast their "
            f"{future['rows']:,} rows with skill {trial['skill']:.3f}{miss}."
        )
    if version.data_checks and (faults := version.data_checks.faults):
        if faults[0].batch is None:
            lines.append("If the source is right as it is, promote this version.")
        else:
            lines.append(
                "The rows that failed the data checks were left out. If they are right, add to "
                f"the config: gate: {{accept: [{faults[0].batch}]}}"
            )
    return lines + [f"Note: {note}." for note in version.verdict.notes]


def score_rows(version: Version) -> list[dict[str, Any]]:
    """Each single score on the gate's rows, for the version and for its parent."""
    candidate, parent = version.scores.get("candidate", {}), version.scores.get("current")
    return [
        {"score": name.replace("_", " "), "candidate": value}
        | ({f"version {version.parent}": parent.get(name)} if parent else {})
        for name, value in candidate.items()
        if not isinstance(value, list | dict)
    ]


def drift_rows(version: Version) -> list[dict[str, Any]]:
    """The columns, from the one that has moved most."""
    return [{"column": name, "drift": value} for name, value in version.drift.items()]
