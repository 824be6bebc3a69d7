"""Stages as Prefect tasks, with their retries, logs and progress."""

import html
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import httpx
from prefect import get_run_logger, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.logging.handlers import PrefectConsoleHandler
from prefect.settings import PREFECT_API_URL

from itl_dist._util.errors import InputError, ItlError
from itl_dist._util.locations import redact
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.text import printable
from itl_dist.workflows.retrain.run import Runner

T = TypeVar("T")

RETRY_SECONDS = [2.0, 10.0]

_LOGGED_PASSES = 25
# A second try at these would store a second version, or wait as long again for a dead address.
_NOT_RETRIED = "promote", "recalibrate", "start cluster"
_terminal: ContextVar[Monitor | None] = ContextVar("terminal", default=None)


class _NoTraceback(logging.Filter):
    """An error that explains itself needs no traceback in the logs."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and isinstance(record.exc_info[1], ItlError):
            record.exc_info = None
        return True


for _name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine", "prefect.flow_engine"):
    logging.getLogger(_name).addFilter(_NoTraceback())


def artifact_key(config: str, kind: str) -> str:
    """A key under which Prefect lines up one config's artifacts, run after run."""
    return re.sub("[^a-z0-9]+", "-", f"itl-{Path(config).stem}-{kind}".lower()).strip("-")


def _is_transient(task: Any, run: Any, state: Any) -> bool:
    """Whether to retry: storage and clusters may recover, but bad data and settings will not."""
    error = state.data
    return isinstance(error, ItlError | OSError) and not isinstance(error, InputError)


class TaskRunner(Runner):
    """Runs each stage as a task of the current flow run."""

    def __init__(self, config: str, stages: Sequence[str], kind: str = "progress") -> None:
        self._stages, self._passes, self._terminal = stages, 0, _terminal.get()
        self._progress: Any = create_progress_artifact(0.0, artifact_key(config, kind))

    def run(self, name: str, stage: Callable[[], T]) -> T:
        """See `Runner`. The task takes no arguments, since Prefect would walk through them."""
        update_progress_artifact(self._progress, 100 * self._stages.index(name) / len(self._stages))

        @task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=0 if name in _NOT_RETRIED else len(RETRY_SECONDS),
            retry_delay_seconds=RETRY_SECONDS,
            retry_condition_fn=_is_transient,
        )
        def call() -> T:
            return stage()

        return call()

    def finish(self, text: str) -> None:
        """Fill the progress bar."""
        update_progress_artifact(self._progress, 100.0, text)

    def stage(self, name: str) -> None:
        self._passes = 0
        get_run_logger().info(printable(name))
        if self._terminal:
            self._terminal.stage(name)

    def step(self, objective: float) -> None:
        self._passes += 1
        if self._passes % _LOGGED_PASSES == 0:
            get_run_logger().info("Pass %d, objective %.5g", self._passes, objective)
        if self._terminal:
            self._terminal.step(objective)

    def inform(self, text: str) -> None:
        get_run_logger().info(printable(text))
        if self._terminal:
            self._terminal.inform(text)

    def notice(self, notice: Notice) -> None:
        get_run_logger().warning(printable(str(notice)))
        if self._terminal:
            self._terminal.notice(notice)


@contextmanager
def shown_on(terminal: Monitor) -> Iterator[None]:
    """Show flows on this monitor in place of Prefect's console log. The server still gets that."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler, PrefectConsoleHandler):
            # This is never undone, since Prefect may log once more as the process exits.
            handler.setLevel(logging.CRITICAL)
    token = _terminal.set(terminal)
    try:
        yield
    finally:
        _terminal.reset(token)


@contextmanager
def server_explained() -> Iterator[None]:
    """Turn a failure to talk to Prefect's server into one line."""
    try:
        yield
    except (RuntimeError, httpx.HTTPError) as error:
        if isinstance(error, ItlError) or not (
            isinstance(error, httpx.HTTPError) or " API " in str(error)
        ):
            raise
        cause = str(error.__cause__ or error).partition("\n")[0]
        if url := PREFECT_API_URL.value():
            advice = "check PREFECT_API_URL, and its password in PREFECT_API_AUTH_STRING"
            text = f"cannot use the Prefect server at {url} ({cause}): {advice}"
            raise ItlError(redact(text)) from None
        raise ItlError(f"the Prefect server that was started does not answer: {cause}") from None


def literal(text: str) -> str:
    """Markdown that shows this text, which may quote the data, as it is."""
    return re.sub(r"([\\`*_\[\]])", r"\\\1", html.escape(text, quote=False))
