"""The stages of a retraining run, from the check of the data to the report."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from itl_dist._util.errors import InputError, ItlError
from itl_dist._util.progress import Monitor
from itl_dist.model.fitted import Model
from itl_dist.storage.registry.layout import REPORT, SEEN, Index, Verdict, Version
from itl_dist.storage.registry.versions import Registry
from itl_dist.training.job import Job
from itl_dist.training.warm import NEW_ROWS
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.report import write_report
from itl_dist.workflows.retrain import drift
from itl_dist.workflows.retrain.compare import compare
from itl_dist.workflows.retrain.gate import FEWEST_ROWS, judge
from itl_dist.workflows.retrain.split import GATE_ROWS, TRAINING_ROWS, Scope, Split, split
from itl_dist.workflows.train import train


@dataclass(frozen=True)
class RunResult:
    """How a run ended. If ``unchanged``, ``number`` is the version that already had its data."""

    status: Literal["promoted", "held", "overtaken", "unchanged"]
    number: int
    current: int | None
    version: Version
    report: str | None = None


@dataclass(frozen=True)
class Current:
    """The version that was being served when the run began."""

    number: int
    version: Version
    model: Model
    seen: bytes


@dataclass(frozen=True)
class Checked:
    """The split rows, and the ``obstacles`` to a fair comparison with the current version."""

    split: Split
    current: Current | None
    profile: dict[str, Any]
    drift: dict[str, float]
    obstacles: list[str] = field(default_factory=list)

    @property
    def rival(self) -> Model | None:
        """The model to compare with."""
        return self.current.model if self.current and not self.obstacles else None


@dataclass(frozen=True)
class Run:
    """The stages. None changes what is served but `publish`, and that in a single step."""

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

    def check(self, job: Job, number: int | None) -> Checked:
        """Check the columns, set the gate's rows aside, and measure drift."""
        self.monitor.stage("Checking the data")
        scope, fraction = Scope.of(job, self.config.retrain.window), self.config.gate.fraction
        if number is None:
            row_split = split(scope, fraction, None, None)
            return Checked(row_split, None, *drift.measure(row_split, {}))
        registry = self.registry
        version, model = registry.version(number), registry.model(number)
        obstacles = drift.schema_faults(job, model)
        if obstacles and not self.force and version.config == self.settings:
            raise InputError(
                f"the data no longer fits version {number}: {'; '.join(obstacles)}. "
                "If that is intended, use `itl run --force`"
            )
        if (model.task.name, model.summary["target"]) != (job.task.name, job.roles.target):
            obstacles.append("the task or the target is another")
        current = Current(number, version, model, registry.file(number, SEEN))
        row_split = split(scope, fraction, None if obstacles else version.gate_rule, current.seen)
        if not obstacles and not row_split.comparable:
            obstacles.append("a column that tells which rows it has seen is gone")
        profile, moved = drift.measure(row_split, version.profile)
        if added := [name for name in job.roles.inputs if name not in model.encoder.names]:
            self.monitor.notice(f"new input columns: {', '.join(added)}")
        if notable := drift.notable(moved):
            self.monitor.notice(f"drift since version {number}: {notable}")
        return Checked(row_split, current, profile, moved, obstacles)

    def start_from(self, checked: Checked) -> Model | None:
        """The model to warm-start from, if its past cannot leak into this run's gate."""
        if checked.current is None or checked.obstacles or not self.config.retrain.warm_start:
            return None
        if not checked.split.inherited:
            self.monitor.inform("Fitting afresh: the gate's rows are chosen by a new rule")
        elif checked.current.version.config.get("retrain") != self.settings.get("retrain"):
            self.monitor.inform("Fitting afresh: the window has changed")
        else:
            return checked.current.model
        return None

    def fit(self, checked: Checked, previous: Model | None) -> Model:
        """Fit and calibrate, resuming from the checkpoints of a run that was cut short."""
        job = checked.split.keeping(TRAINING_ROWS)
        return train(self.config, job, f"{self.registry.location}/checkpoints", previous)

    def judge(self, checked: Checked, model: Model, fingerprint: str) -> Version:
        """The candidate's record, with its scores and the gate's verdict."""
        self.monitor.stage("Judging the candidate")
        row_split, current, obstacles = checked.split, checked.current, checked.obstacles
        try:
            scores = compare(row_split, model, checked.rival)
        except InputError as error:  # Such as a class that the current version does not know.
            scores, obstacles = compare(row_split, model, None), [str(error)]
        timed = row_split.job.settings.time_column is not None
        record = current.version.scores if current and not obstacles else None
        reasons = judge(self.config.gate, model.summary["solver"], scores, record, timed)
        if current and obstacles:
            reasons.append(f"it cannot be compared with version {current.number}: {obstacles[0]}")
        few = record is None and scores["rows"] < FEWEST_ROWS
        notes = [f"its scores were not checked: the gate has {scores['rows']} rows"] if few else []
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
            verdict=Verdict(reasons=reasons, notes=notes),
        )

    def publish(self, checked: Checked, model: Model, version: Version) -> tuple[int, Index]:
        """Write the version, then list it, and make it current if it passed."""
        self.monitor.stage("Storing the version")
        number = self.registry.write(model, version, {SEEN: checked.split.seen})
        return number, self.registry.commit(number)

    def report(self, checked: Checked, model: Model, number: int, version: Version) -> str | None:
        """Put the report beside the version. The decision stands even if this fails."""
        if version.scores["rows"] == 0:
            return None
        self.monitor.stage("Writing the report")
        job = checked.split.keeping(GATE_ROWS)
        rival = checked.rival if "current" in version.scores else None
        page, moved = self.registry.path(number, REPORT), drift.notable(version.drift)
        reasons = "; ".join(version.verdict.reasons)
        notes = [
            f"Version {number} " + (f"was held: {reasons}." if reasons else "passed the gate.")
        ]
        notes += [f"Drift since version {version.parent}: {moved}."] if moved else []
        try:
            write_report(
                model, job.source, job.executor, self.monitor, page, rival, job.roles, notes
            )
        except (ItlError, OSError) as error:
            self.monitor.notice(f"version {number} has no report: {error}")
            return None
        return page

    def prune(self, keep: int) -> None:
        """Delete old versions."""
        if dropped := self.registry.prune(keep):
            self.monitor.inform(f"Pruned versions: {', '.join(map(str, dropped))}")
