"""Keep a registry's current version loaded, and the last good one while that cannot be."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from itl_dist._util.errors import ItlError, StoreError
from itl_dist._util.locations import redact
from itl_dist.serving.served import ServedModel
from itl_dist.storage.models import load_model
from itl_dist.storage.registry.layout import Index
from itl_dist.storage.registry.versions import Registry

POLL_SECONDS = 1.0
RETRY_SECONDS = 10.0
"""The wait before a version that did not load is read again, since it may be large."""

_log = logging.getLogger(__name__)


class Follower:
    """The model to serve from a location. One that is not a registry is read only once.

    ``current`` is replaced in one assignment, and only by a model that has already answered.
    ``problem`` says why it may not be the registry's current version.
    """

    def __init__(self, location: str) -> None:
        registry = Registry.at(location)
        self._registry = registry if registry.exists() else None
        self._loaded: Index | None = None
        self._failed: Index | None = None
        self._retry_at = 0.0
        self.problem: str | None = None
        if self._registry is None:
            self.current = ServedModel.warmed_up(load_model(location), None)
        else:
            self._loaded = registry.index()
            self.current = _load(registry, self._loaded)

    def refresh(self) -> None:
        """Look at the registry once, and switch to its current version if that loads."""
        if self._registry is None:
            return
        index = None
        try:
            index = self._registry.index()
            if index == self._failed and time.monotonic() < self._retry_at:
                return
            # The whole index is compared, since a registry that is made anew reuses its numbers.
            if index != self._loaded:
                previous, self.current = self.current, _load(self._registry, index)
                if self.current.version != previous.version:
                    _log.info("Now serving version %s", self.current.version)
        except Exception as error:  # Whatever is wrong with the new model, the old one still works.
            self._failed, self._retry_at = index, time.monotonic() + RETRY_SECONDS
            problem = redact(str(error) if isinstance(error, ItlError) else repr(error))
            if problem != self.problem:
                _log.warning("Still serving version %s: %s", self.current.version, problem)
            self.problem = problem
        else:
            self._loaded, self._failed, self.problem = index, None, None

    @contextmanager
    def following(self) -> Iterator[None]:
        """Refresh on a thread, until the block ends."""
        stopped = threading.Event()

        def poll() -> None:
            while not stopped.wait(POLL_SECONDS):
                self.refresh()

        # A daemon, so that storage which does not reply cannot delay the exit.
        threading.Thread(target=poll, name="itl-follower", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()


def _load(registry: Registry, index: Index) -> ServedModel:
    if index.current is None:
        raise StoreError(
            f"{registry} has no current version: `itl models list` shows what it holds"
        )
    return ServedModel.warmed_up(registry.model(index.current), index.current)
