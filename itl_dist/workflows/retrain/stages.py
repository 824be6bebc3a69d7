"""The stages of a retraining run, from the check of the data to the report."""

import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from itl_dist._util.errors import InputError, ItlError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Fitted
from itl_dist.storage.registry.layout import (
    LEDGER,
    LEDGER_KEYS,
    REPORT,
    SEEN,
    Index,
    Verdict,
    Version,
)
from itl_dist.storage.registry.versions import Registry
from itl_dist.training.job import Job
from itl_dist.training.warm import NEW_ROWS
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.report import write_report
from itl_dist.workflows.retrain import drift
from itl_dist.workflows.retrain.compare import compare, compare_periods
from itl_dist.workflows.retrain.current import Current
from itl_dist.workflows.retrain.data_checks import wording
from itl_dist.workflows.retrain.data_checks.new_rows import check_new_rows
from itl_dist.workflows.retrain.data_checks.screen import Screening
from itl_dist.workflows.retrain.gate import FEWEST_ROWS, judge
from itl_dist.workflows.retrain.period_split import PeriodSplit
from itl_dist.workflows.retrain.split import (
    GATE_ROWS,
    TRAINING_ROWS,
    Scope,
    Split,
    check_trainable,
    skip_before_window,
    split,
)
from itl_dist.workflows.train import train

RECALIBRATED = "recalibrated"
"""The ``start`` of a version that is its parent with a new calibration."""
UPDATED = "updated"
"""The ``start`` of a forecaster that is its parent with a later origin."""


@dataclass(frozen=True)
class RunResult:
    """How a run ended. If ``unchanged``, ``number`` is the version that already had its data."""

    status: Literal["promoted", "held", "overtaken", "unchanged"]
    number: int
    current: int | None
    version: Version
    report: str | None = None
    predictions: str | None = None
    exported: str | None = None

    @classmethod
    def of(
        cls, index: Index, number: int, version: Version, report: str | None = None
    ) -> "RunResult":
        """The result of the run that has just entered this version in the index."""
        standing = index.versions[number]
        status = "promoted" if standing == "served" else standing
        return cls(status, number, index.current, version, report)


@dataclass(frozen=True)
class Checked:
    """The split rows, and any ``mismatches`` that rule out a comparison with ``current``."""

    split: Split
    screening: Screening
    current: Current | None
    profile: dict[str, Any]
    drift: dict[str, float]
    mismatches: list[str] = field(default_factory=list)

    @property
    def current_model(self) -> Fitted | None:
        """The model to compare with."""
        return self.current.model if self.current and not self.mismatches else None


@dataclass(frozen=True)
class Quiet(Monitor):
    """Passes on a trial fit's progress alone, since the real fit has given the notices."""

    listener: Monitor

    def step(self, objective: float) -> None:
        self.listener.step(objective)

    def notice(self, notice: Notice) -> None:
        pass


@dataclass(frozen=True)
class Run:
    """The stages of a run. Only `publish` changes what is served, and it does so atomically."""

    config: Config
    registry: Registry
    monitor: Monitor
    force: bool

    @property
    def settings(self) -> dict[str, Any]:
        """What was set in the parts of the config that decide a version, as it is stored."""
        parts: Any = {"data": True, "model": True, "gate": True, "retrain": {"window"}}
        found = self.config.model_dump(include=parts, exclude_defaults=True)
        return dict(
            json.loads(json.dumps({key: section for key, section in found.items() if section}))
        )

    def unchanged(self, index: Index, fingerprint: str) -> RunResult | None:
        """The current or the latest version, if it came from this very data and config."""
        judged = [number for number, status in index.versions.items() if status != "overtaken"]
        for number in (index.current, max(judged, default=None)):
            if number is not None:
                version = self.registry.version(number)
                if (version.fingerprint, version.config) == (fingerprint, self.settings):
                    return RunResult("unchanged", number, index.current, version)
        return None

    def check(self, job: Job, index: Index) -> Checked:
        """Check the columns and the new rows, set the gate's rows aside, and measure drift."""
        self.monitor.stage("Checking the data")
        if index.current is not None:
            job = self._without_new_columns(job, self.registry.version(index.current))
        windowed = skip_before_window(job, self.config.retrain.window)
        check_trainable(windowed.job)
        current, mismatches = self._current(windowed.job, index.current)
        comparable = None if mismatches else current
        job, screening = check_new_rows(windowed, self.config, self.registry, index, comparable)
        scope = Scope.of(job, self.config.retrain.window, screening.left_out)
        fraction = self.config.gate.fraction
        if current is None:
            row_split = split(scope, fraction, None, None)
            return Checked(row_split, screening, None, *drift.measure(row_split, {}))
        number, version = current.number, current.version
        row_split = split(scope, fraction, None if mismatches else version.gate_rule, current.seen)
        if not mismatches and not row_split.comparable:
            mismatches.append("a column that tells which rows it has seen is gone")
        profile, moved = drift.measure(row_split, version.profile)
        if notable := drift.notable(moved):
            template = "drift since version {version}: {columns}"
            self.monitor.notice(Notice.of("drift", template, version=number, columns=notable))
        return Checked(row_split, screening, current, profile, moved, mismatches)

    def _without_new_columns(self, job: Job, current: Version) -> Job:
        """A new column may leak the target, and those who ask for predictions do not send it.

        So it becomes an input only in a run that is forced, or whose data or model is set anew.
        """
        known = tuple(name for name in job.roles.inputs if name in current.profile)
        added = [name for name in job.roles.inputs if name not in known]
        if not (known and added):
            return job
        changed = any(
            current.config.get(key) != self.settings.get(key) for key in ("data", "model")
        )
        template = "new input columns: {names}"
        if not (self.force or changed):
            template = "new columns are left out until a run with --force: {names}"
            job = replace(job, roles=replace(job.roles, inputs=known))
        names = ", ".join(added)
        self.monitor.notice(Notice.of("new_columns", template, count=len(added), names=names))
        return job

    def _current(self, job: Job, number: int | None) -> tuple[Current | None, list[str]]:
        if number is None:
            return None, []
        current = Current.of(self.registry, number)
        mismatches = drift.schema_faults(job, current.model)
        if mismatches and not self.force and current.version.config == self.settings:
            raise InputError(
                f"the data no longer fits version {number}: {'; '.join(mismatches)}. "
                "If that is intended, use `itl run --force`"
            )
        model = current.model
        purpose = model.task.name, isinstance(model, Forecaster), Schema.of(model).targets
        if purpose != (job.task.name, self.config.forecasts, job.roles.target_names):
            mismatches.append("the task or the target is another")
        return current, mismatches

    def start_from(self, checked: Checked) -> Fitted | None:
        """The model to warm-start from, unless an ancestor may have fitted this run's gate rows."""
        if checked.current is None or checked.mismatches or not self.config.retrain.warm_start:
            return None
        version, settings = checked.current.version, self.settings
        data_then, data_now = version.config.get("data", {}), settings["data"]
        if not checked.split.inherited:
            reason = "the gate's rows are chosen by a new rule"
        elif version.start == RECALIBRATED:
            # Its calibration corrects a change that the coefficients would now learn as well.
            reason = "the current version was recalibrated"
        elif version.config.get("retrain") != settings.get("retrain"):
            reason = "the window has changed"
        elif any(data_then.get(key) != data_now.get(key) for key in ("where", "snapshot")):
            reason = "the filter or the snapshot has changed"
        else:
            return checked.current.model
        self.monitor.inform(f"Fitting afresh: {reason}")
        return None

    def fit(self, checked: Checked, previous: Fitted | None) -> Fitted:
        """Fit and calibrate, resuming from the checkpoints of a run that was cut short."""
        job = checked.split.keeping(TRAINING_ROWS)
        return train(self.config, job, f"{self.registry.location}/checkpoints", previous)

    def judge(self, checked: Checked, model: Fitted, fingerprint: str) -> Version:
        """The candidate's record, with its scores and the gate's verdict."""
        self.monitor.stage("Judging the candidate")
        row_split, current, mismatches = checked.split, checked.current, checked.mismatches
        try:
            scores = self._scores(checked, model, checked.current_model)
        except InputError as error:  # Such as a class that the current version does not know.
            scores, mismatches = self._scores(checked, model, None), [str(error)]
        timed = row_split.job.settings.time_column is not None
        current_scores = current.version.scores if current and not mismatches else None
        outcome = checked.screening.outcome
        reasons = wording.reasons(outcome.faults)
        reasons += judge(self.config.gate, model.summary["solver"], scores, current_scores, timed)
        if current and mismatches:
            reasons.append(f"it cannot be compared with version {current.number}: {mismatches[0]}")
        few = current_scores is None and scores["rows"] < FEWEST_ROWS
        notes = [f"its scores were not checked: the gate has {scores['rows']} rows"] if few else []
        notes += checked.screening.notes + wording.left_out(outcome.left_out)
        return Version(
            created=datetime.now(UTC),
            parent=current.number if current else None,
            fingerprint=fingerprint,
            config=self.settings,
            rows=model.summary["rows"],
            new_rows=row_split.counts[NEW_ROWS],
            start="warm" if "warm" in model.summary else "cold",
            gate_rule=row_split.rule,
            profile=checked.profile,
            drift=checked.drift,
            scores=scores,
            data_checks=outcome,
            verdict=Verdict(reasons=reasons, notes=notes),
        )

    def _scores(self, checked: Checked, model: Fitted, rival: Fitted | None) -> dict[str, Any]:
        row_split, screening = checked.split, checked.screening
        scores = compare(row_split.keeping(GATE_ROWS), model, rival)
        if screening.periods is None or not row_split.job.split.by_time:
            return scores
        periods = screening.periods
        by_period = PeriodSplit.of(row_split, periods, screening.ledger, self.config.retrain.window)
        scores["recent"] = compare_periods(by_period.recent(), periods, model, rival)
        # A warm start needs no trial fit: its bases and settings come from a fit that had one.
        if by_period.horizon and "warm" not in model.summary and not screening.outcome.faults:
            self.monitor.stage(f"Forecasting the last {by_period.horizon} periods by a trial fit")
            try:
                trial = train(
                    self.config, replace(by_period.trial_training(), monitor=Quiet(self.monitor))
                )
                scores["future"] = compare_periods(
                    by_period.trial_validation(), periods, trial, rival
                )
            except InputError as error:  # Such as a class that only the newest rows hold.
                self.monitor.notice(no_trial_fit(error))
        return scores

    def publish(self, checked: Checked, model: Fitted, version: Version) -> tuple[int, Index]:
        """Write the version, then list it, and make it current if it passed."""
        self.monitor.stage("Storing the version")
        screening = checked.screening
        ledger = screening.ledger.model_dump_json().encode()
        files = {SEEN: checked.split.seen, LEDGER: ledger, LEDGER_KEYS: screening.keys}
        number = self.registry.write(model, version, files)
        return number, self.registry.commit(number)

    def report(self, checked: Checked, model: Fitted, number: int, version: Version) -> str | None:
        """Put the report beside the version. The decision stands even if this fails."""
        if version.scores["rows"] == 0:
            return None
        self.monitor.stage("Writing the report")
        page, moved = self.registry.path(number, REPORT), drift.notable(version.drift)
        reasons = "; ".join(version.verdict.reasons)
        notes = [
            f"Version {number} " + (f"was held: {reasons}." if reasons else "passed the gate.")
        ]
        notes += [f"{note}." for note in version.verdict.notes]
        notes += [f"Drift since version {version.parent}: {moved}."] if moved else []
        try:
            self._write_report(checked, model, page, version, notes)
        except (ItlError, OSError) as error:
            template = "version {version} has no report: {error}"
            self.monitor.notice(Notice.of("no_report", template, version=number, error=str(error)))
            return None
        return page

    def _write_report(
        self, checked: Checked, model: Fitted, page: str, version: Version, notes: list[str]
    ) -> None:
        job = checked.split.keeping(GATE_ROWS)
        current_model = checked.current_model if "current" in version.scores else None
        write_report(
            model, job.source, job.executor, self.monitor, page, current_model, job.roles, notes
        )

    def prune(self, keep: int) -> None:
        """Delete old versions."""
        if dropped := self.registry.prune(keep):
            self.monitor.inform(f"Pruned versions: {', '.join(map(str, dropped))}")


def no_trial_fit(error: InputError) -> Notice:
    """The notice that the gate has to judge without a trial fit."""
    return Notice.of("no_trial_fit", "no trial fit could be made: {error}", error=str(error))
