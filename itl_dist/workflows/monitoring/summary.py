"""The monitor's findings in words and in rows, for the terminal, the page and Prefect."""

from collections.abc import Mapping
from typing import Any

Findings = Mapping[str, Any]


def headline(findings: Findings) -> str:
    """One sentence on what the monitor found."""
    window = findings["window"]
    if findings["status"] == "waiting":
        return (
            f"Too few actuals to judge: {findings['matched']:,} predictions have one, and "
            f"{findings['waiting']:,} have none yet."
        )
    when = f"from {window['first']} to {window['last']}"
    if findings["alarms"]:
        return f"Decay {when}: {'; '.join(findings['alarms'])}."
    return f"No decay in the {window['rows']:,} actuals {when}."


def tables(findings: Findings) -> dict[str, list[dict[str, Any]]]:
    """Rows by level, by period and by each segment column, under their titles."""
    if "targets" in findings:
        each = ((found["target"], tables(found)) for found in findings["targets"])
        return {f"{title} ({name})": rows for name, own in each for title, rows in own.items()}
    if (window := findings["window"]) is None:
        return {}
    levels = [
        {"level": level}
        | ({"coverage": window["coverage"][k]} if "coverage" in window else {})
        | {"loss": window["loss_by_level"][k]}
        for k, level in enumerate(findings["levels"])
    ]
    periods = [
        {"period": period["period"], "version": ", ".join(map(str, period["versions"]))}
        | _cells(findings, period)
        for period in findings["periods"]
    ]
    return {"By level": levels, "By period": periods} | {
        f"By segment: {column}": [
            {"segment": part["segment"]} | _cells(findings, part) for part in parts
        ]
        for column, parts in findings["segments"].items()
    }


def _cells(findings: Findings, scores: Findings) -> dict[str, Any]:
    cells = {"rows": scores["rows"]}
    if interval := findings["interval"]:
        cells[f"coverage of {interval[0]:g} to {interval[1]:g}"] = scores["interval_coverage"]
    elif "coverage" in scores:
        pairs = zip(findings["levels"], scores["coverage"], strict=True)
        cells |= {f"coverage of {level:g}": share for level, share in pairs}
    return cells | {"loss": scores["loss"]}
