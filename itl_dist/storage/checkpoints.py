"""A fit's journal as a series of small zarr stores, locally or in an object store.

Every write makes a new store, whose root file comes last and holds its checksums. A write that
is cut short therefore harms no earlier one, and is never read.
"""

import re
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from itl_dist._util.journal import Journal
from itl_dist._util.locations import explained, is_local
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.records import record
from itl_dist.storage.dataset import to_dataset
from itl_dist.storage.encoding import serialize
from itl_dist.storage.folder import Folder, names_in

TIME_SHARE = 0.03
"""The share of a fit's time that writing may take."""
PAUSE_SECONDS = 10.0
"""The least time between two writes, and before the first."""

_NAME = re.compile(r"([0-9a-f]{32})-(\d+)-(done|running)")


@record("checkpoint")
class Entries:
    """Values of a journal, and their keys."""

    keys: tuple[str, ...]
    values: tuple[Any, ...]


class Checkpoints(Journal):
    """Keeps the steps of the fit named ``identity``, 32 hex digits, and reads no other's."""

    def __init__(self, location: str, identity: str, monitor: Monitor) -> None:
        self._root, self._identity, self._monitor = Folder.at(location), identity, monitor
        self._kept: dict[str, Any] = {}
        self._done: dict[str, Any] = {}
        self._running: dict[str, Any] = {}
        self._replaceable: list[Folder] = []
        self._count, self._warned = 0, False
        self._due = time.monotonic() + PAUSE_SECONDS
        self._lock = threading.RLock()  # Networks train beside the other steps.
        self._read()

    def recall(self, key: str) -> Any:
        return self._kept.get(key)

    def keep(self, key: str, value: Any, final: bool = True) -> None:
        """Values wait in memory until a write is due."""
        with self._lock:
            self._running.pop(key, None)
            (self._done if final else self._running)[key] = value
            if time.monotonic() >= self._due:
                self.flush()

    def flush(self) -> None:
        """Write what is waiting. A failure costs the checkpoint, never the fit."""
        with self._lock:
            self._flush()

    def _flush(self) -> None:
        started = time.monotonic()
        try:
            if self._done:
                self._write(self._done, "done")
                self._done = {}
            if self._running:
                older = self._replaceable
                self._replaceable = [self._write(self._running, "running")]
                for folder in older:
                    folder.remove()
        except OSError as error:
            if not self._warned:
                template = "cannot write a checkpoint, so the fit goes on: {error}"
                self._monitor.notice(Notice.of("no_checkpoint", template, error=str(error)))
            self._warned = True
        now = time.monotonic()
        self._due = now + max(PAUSE_SECONDS, (now - started) / TIME_SHARE)

    def clear(self, shared: bool) -> None:
        """Remove this fit's checkpoints, and all others too unless the location is ``shared``."""
        with suppress(OSError):
            for name, folder in self._stores():
                if name[1] == self._identity or not shared:
                    folder.remove()
            if is_local(self._root.fs):  # Elsewhere this could remove an empty bucket.
                self._root.fs.rmdir(self._root.path)

    def _read(self) -> None:
        stores = self._stores()
        for name, folder in stores:
            if name[1] != self._identity:
                continue
            self._count = int(name[2])
            if name[3] == "running":
                self._replaceable.append(folder)
            with suppress(OSError):  # The steps of a damaged store are computed again.
                entries = folder.read()
                self._kept.update(zip(entries.keys, entries.values, strict=True))
        if self._kept:
            self._monitor.inform("Resuming from a checkpoint")
        elif stores:
            self._monitor.inform("Starting afresh: no checkpoint is of these data and settings")

    def _write(self, values: dict[str, Any], kind: str) -> Folder:
        self._count += 1
        folder = self._folder(f"{self._identity}-{self._count:06}-{kind}")
        folder.write(serialize(to_dataset(Entries(tuple(values), tuple(values.values())))))
        return folder

    def _stores(self) -> list[tuple[re.Match[str], Folder]]:
        """Every checkpoint here, each fit's oldest first."""
        with explained(self._root.name):
            names = names_in(self._root.fs, self._root.path)
        return [(match, self._folder(name)) for name in names if (match := _NAME.fullmatch(name))]

    def _folder(self, name: str) -> Folder:
        return replace(self._root, path=f"{self._root.path}/{name}")
