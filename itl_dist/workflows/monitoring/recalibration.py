"""The current version with a calibration on recent actuals, as a candidate for the gate."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.calibration.fresh import (
    CALIBRATION_ROWS,
    recalibrate,
)
from itl_dist.data.keys import below, row_keys
from itl_dist.data.rows import Roles, Rows
from itl_dist.data.sources.memory import TableSource
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.inference.conformal import FEWEST_ROWS
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.joint import JointModel
from itl_dist.settings import Settings
from itl_dist.storage.registry.layout import LEDGER, LEDGER_KEYS, SEEN, DataChecks, Verdict
from itl_dist.storage.registry.versions import Registry
from itl_dist.training.job import Job
from itl_dist.training.warm import NEW_ROWS
from itl_dist.workflows.config.policy import Gate
from itl_dist.workflows.monitoring.join import KEY, PERIOD, TARGET, WEIGHT, Joined
from itl_dist.workflows.retrain import targets
from itl_dist.workflows.retrain.compare import compare
from itl_dist.workflows.retrain.current import Current
from itl_dist.workflows.retrain.gate import judge
from itl_dist.workflows.retrain.split import unseen
from itl_dist.workflows.retrain.stages import RECALIBRATED, RunResult


def recalibrate_current(
    registry: Registry, current: Current, joins: list[Joined], window: int, gate: Gate
) -> RunResult:
    """Calibrate on half of the window's actuals that it never fitted, and judge on the others."""
    fitted, schema = current.model, Schema.of(current.model)
    stored, spoiled = registry.ledger(registry.index()), []
    if stored and schema.time_column:  # A new level is worth following, but a day of zeros is not.
        spoiled = [it.position for it in stored[0].batches if it.fault and not it.fault.may_last]
    models, each, halves = zip(
        *(
            _recalibrated(model, _usable(current, model, joined, window, spoiled))
            for model, joined in zip(fitted.models, joins, strict=True)
        ),
        strict=True,
    )
    candidate: Fitted = models[0]
    scores, half = each[0], max(halves)
    if isinstance(fitted, JointModel):
        candidate = fitted.with_models(models)
        scores = targets.joined(dict(zip(schema.targets, each, strict=True)))
    # No solver ran, so a verdict on the parent's that a person overruled does not come back.
    solved = {"stop": "converged", "objective": []}
    reasons = judge(gate, solved, scores, current.version.scores, schema.time_column is not None)
    checks, files = current.version.data_checks, {SEEN: current.seen}
    if stored:
        files |= {LEDGER: stored[0].model_dump_json().encode(), LEDGER_KEYS: stored[1]}
    version = current.version.model_copy(
        update={
            "created": datetime.now(UTC),
            "parent": current.number,
            "start": RECALIBRATED,
            "new_rows": half,
            "drift": {},
            "scores": scores,
            "data_checks": DataChecks(newest=checks.newest if checks else None) if stored else None,
            "verdict": Verdict(reasons=reasons),
        }
    )
    number = registry.write(candidate, version, files)
    return RunResult.of(registry.commit(number), number, version)


def _usable(
    current: Current, model: Model, joined: Joined, window: int, spoiled: list[float]
) -> pa.Table:
    """The window's rows of one target that the version has not fitted, in random order."""
    frame = joined.rows[joined.rows[PERIOD].isin(np.unique(joined.rows[PERIOD])[-window:])]
    frame = frame[~frame[PERIOD].isin(spoiled)]
    frame = frame.iloc[np.argsort(uniform(frame[KEY].to_numpy(), 0))]
    names = *model.inputs.names, *model.task.label_columns, WEIGHT
    columns = {name: pa.array(frame[name]) for name in names}
    table = pa.table(columns | {model.summary["target"]: pa.array(frame[TARGET])})
    table = table.filter(_unfitted(current, table, frame[PERIOD].to_numpy()))
    if len(table) < 2 * FEWEST_ROWS:
        raise InputError(
            f"recalibration needs {2 * FEWEST_ROWS} recent actuals that version {current.number} "
            f"has not fitted, and there are {len(table)}: wait for more, or raise monitor.window"
        )
    return table


def _recalibrated(model: Model, table: pa.Table) -> tuple[Model, dict[str, Any], int]:
    """The model calibrated on the first rows, its comparison on the rest, and the first's count."""
    half = min(len(table) // 2, CALIBRATION_ROWS)
    roles = Roles(
        tuple(model.inputs.names), model.summary["target"], WEIGHT, model.task.label_columns
    )
    rows = Rows.of(table[:half], roles, model.encoder, model.task)
    candidate = recalibrate(model, rows, model.group_column)[0]
    rest = table[half:].append_column(NEW_ROWS, pa.repeat(False, len(table) - half))
    job = Job(TableSource(rest), roles, model.task, Settings(), ThreadExecutor(1))
    return candidate, compare(job, candidate, model), half


def _unfitted(current: Current, table: pa.Table, periods: Array) -> Array:
    """Which rows are later than the version's data, were not in it, or were kept for its gate."""
    rule, checks = current.version.gate_rule, current.version.data_checks
    found = np.zeros(len(table), bool)
    if checks and checks.newest is not None:
        found |= periods > checks.newest
    if rule and not rule.count_copies and set(rule.columns) <= set(table.column_names):
        keys = row_keys(table, rule.columns)
        found |= below(keys, rule.share) | unseen(keys, current.seen)
    return found
