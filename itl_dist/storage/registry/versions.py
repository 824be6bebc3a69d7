"""Add, promote, roll back and prune versions. Each takes effect in one switch of the index."""

import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from itl_dist._util.errors import InputError, StoreError
from itl_dist._util.locations import explained, filesystem, redact
from itl_dist.model.fitted import Fitted
from itl_dist.storage import swap
from itl_dist.storage.folder import names_in
from itl_dist.storage.models import load_model, save_model
from itl_dist.storage.registry.layout import (
    INDEX,
    LEDGER,
    LEDGER_KEYS,
    MODEL,
    RECORD,
    SEEN,
    Index,
    Ledger,
    Version,
    parse,
)

ABANDONED_AFTER = timedelta(days=1)
"""A version that is still being written after this long belongs to a run that was killed."""


@dataclass(frozen=True)
class Registry:
    """A folder of versions, on a disk or on S3."""

    location: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Registry":
        """The registry at a path or URL, whether or not it exists yet."""
        return cls(os.fspath(location).rstrip("/"))

    def __str__(self) -> str:
        return redact(self.location)

    def exists(self) -> bool:
        """Whether there is an index here."""
        return self._read(INDEX) is not None

    def index(self) -> Index:
        """The index as it is now."""
        data = self._read(INDEX)
        if data is None:
            raise StoreError(f"there is no registry at {self}: `itl run` makes one")
        return self._index(data)

    def create(self) -> Index:
        """Start a registry unless there is one, and never among other files."""
        with explained(self.location):
            fs, path = filesystem(self.location)
            swap.check_swappable(fs)
            taken = any(not name.startswith((INDEX, ".")) for name in names_in(fs, path))
        if self.exists():
            return self.index()
        if taken:
            raise StoreError(f"{self} holds files but no {INDEX}: give a registry an empty folder")
        return self._update(lambda index: None)

    def path(self, number: int, name: str = MODEL) -> str:
        """The location of one of a version's files."""
        return f"{self.location}/versions/{number}/{name}"

    def file(self, number: int, name: str) -> bytes:
        """The content of one of a version's files."""
        data = self._read(f"versions/{number}/{name}")
        if data is None:
            raise StoreError(f"version {number} of {self} has lost its {name}")
        return data

    def version(self, number: int) -> Version:
        """A version's record."""
        return parse(Version, self.file(number, RECORD), redact(self.path(number, RECORD)))

    def model(self, number: int) -> Fitted:
        """A version's model, verified."""
        return load_model(self.path(number))

    def seen(self, number: int) -> bytes:
        """The bitmap of a version's row keys. It is empty if no rule gave its rows any keys."""
        return self.file(number, SEEN) if self.version(number).gate_rule else b""

    def ledger(self, index: Index) -> tuple[Ledger, bytes] | None:
        """The newest ledger and its keys, if any version has one.

        A held version's ledger counts too, unless its run found that the source was rewritten.
        """
        for number in sorted(index.versions, reverse=True):
            checks = self.version(number).data_checks
            if checks and (number in index.history or not checks.rewritten):
                ledger = parse(Ledger, self.file(number, LEDGER), redact(self.path(number, LEDGER)))
                return ledger, self.file(number, LEDGER_KEYS)
        return None

    def write(self, model: Fitted, version: Version, files: Mapping[str, bytes]) -> int:
        """Store a version under a new number. Nobody sees it until `commit`."""

        def issue(index: Index) -> None:
            index.issued += 1
            index.writing[index.issued] = datetime.now(UTC)

        number = self._update(issue).issued
        save_model(model, self.path(number))
        for name, data in {**files, RECORD: version.model_dump_json(indent=1).encode()}.items():
            with explained(self.location):
                swap.write(*filesystem(self.path(number, name)), data)
        return number

    def commit(self, number: int) -> Index:
        """List a written version, and promote it if it passed against the one still current."""
        version = self.version(number)

        def enter(index: Index) -> None:
            if number in index.versions:  # A retry, after a reply that was lost.
                return
            if index.writing.pop(number, None) is None:
                raise StoreError(f"version {number} of {self} was pruned while it was written")
            if version.verdict.reasons:
                index.versions[number] = "held"
            elif index.current != version.parent:
                index.versions[number] = "overtaken"
            else:
                index.versions[number] = "served"
                index.history.append(number)

        return self._update(enter)

    def promote(self, number: int) -> Index:
        """Make a version current, whatever the gate said, provided that it loads."""
        self.require(self.index(), number)
        self.model(number)

        def push(index: Index) -> None:
            self.require(index, number)
            index.versions[number] = "served"
            if index.current != number:
                index.history.append(number)

        return self._update(push)

    def rollback(self) -> Index:
        """Undo the latest promotion."""
        history = self.index().history
        if len(history) < 2:
            raise InputError(f"{self} has no earlier version to roll back to")
        self.model(history[-2])

        def pop(index: Index) -> None:
            if index.history[-2:] != history[-2:]:
                raise StoreError(f"the current version of {self} has just changed: look again")
            index.history.pop()

        return self._update(pop)

    def prune(self, keep: int) -> list[int]:
        """Delete all but the newest ``keep`` versions, the current one and its rollback target."""
        dropped: list[int] = []

        def unlist(index: Index) -> None:
            kept = {*sorted(index.versions, reverse=True)[:keep], *index.history[-2:]}
            dropped[:] = sorted(set(index.versions) - kept)
            index.versions = {k: status for k, status in index.versions.items() if k in kept}
            left = [promoted for promoted in index.history if promoted in kept]
            index.history = [
                promoted for k, promoted in enumerate(left) if left[k + 1 : k + 2] != [promoted]
            ]
            limit = datetime.now(UTC) - ABANDONED_AFTER
            index.writing = {k: since for k, since in index.writing.items() if since > limit}

        self.index()
        index = self._update(unlist)
        # A number dropped from the index is never used again, so its files can be deleted.
        with explained(self.location):
            fs, path = filesystem(self.location)
            for name in names_in(fs, f"{path}/versions"):
                ours = name.isdecimal() and int(name) <= index.issued
                if ours and int(name) not in {*index.versions, *index.writing}:
                    with suppress(FileNotFoundError):  # Another run is pruning too.
                        fs.rm(f"{path}/versions/{name}", recursive=True)
        return dropped

    def require(self, index: Index, number: int) -> None:
        """Refuse a number that is not a version's."""
        if number not in index.versions:
            known = ", ".join(map(str, sorted(index.versions))) or "none"
            raise InputError(f"{self} has no version {number}; it has: {known}")

    def _index(self, data: bytes) -> Index:
        return parse(Index, data, f"{self}/{INDEX}")

    def _read(self, name: str) -> bytes | None:
        with explained(self.location):
            return swap.read(*filesystem(f"{self.location}/{name}"))

    def _update(self, edit: Callable[[Index], None]) -> Index:
        index = Index()

        def change(data: bytes | None) -> bytes:
            nonlocal index
            index = Index() if data is None else self._index(data)
            edit(index)
            # A unique revision lets a writer tell, after a lost reply, whether its write won.
            index.revision = uuid.uuid4().hex
            return index.model_dump_json(indent=1).encode()

        with explained(self.location):
            swap.swap(*filesystem(f"{self.location}/{INDEX}"), change)
        return index
