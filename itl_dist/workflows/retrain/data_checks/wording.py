"""Faults in the words of a verdict."""

from collections.abc import Sequence

from itl_dist.data.columns import listing
from itl_dist.storage.registry.layout import Fault

_MOST_NAMED = 3


def reasons(faults: Sequence[Fault]) -> list[str]:
    """Why a run is held: the first few faults, each with its batch and its column."""
    lines = [describe(fault) for fault in faults[:_MOST_NAMED]]
    if rest := [str(fault.batch) for fault in faults[_MOST_NAMED:]]:
        lines.append(f"the checks also fail on {listing(rest, 5)}")
    return lines


def describe(fault: Fault) -> str:
    """Where a fault is, and what it is."""
    what = fault.text if fault.column is None else f"column {fault.column!r} {fault.text}"
    if fault.batch is None:
        return f"in the source as a whole, {what}"
    if fault.batch == "no time":
        return f"in {fault.rows:,} rows, {what}"
    if fault.batch.startswith("batch "):
        return f"in {fault.batch}, of {fault.rows:,} new rows, {what}"
    return f"on {fault.batch}, {what}"


def left_out(faults: Sequence[Fault]) -> list[str]:
    """A note on the batches that are left out and hold nothing, with the newest one's fault."""
    if not faults:
        return []
    names = listing([str(fault.batch) for fault in reversed(faults)])
    rows, newest = sum(fault.rows for fault in faults), describe(faults[-1])
    return [f"{rows:,} rows that failed the data checks are left out: {names} ({newest})"]
