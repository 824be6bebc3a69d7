"""Saving and loading, such that one whole model can be loaded at every moment."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from itl_dist._util.errors import StoreError
from itl_dist._util.locations import Location, is_local
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.joint import JointModel
from itl_dist.storage.dataset import to_dataset
from itl_dist.storage.encoding import serialize
from itl_dist.storage.folder import Folder
from itl_dist.storage.format import Unreadable
from itl_dist.storage.lock import locked

_LOOKS = 3
"""How often a reader looks while saves keep replacing the model under it."""


def save_model(model: Fitted, location: Location, replaces: str | None = None) -> None:
    """Write and verify a sibling copy, then replace the original, then remove the sibling.

    With ``replaces``, the save is refused unless that is still the `revision` at the location.
    """
    folder, sibling = _folders(location)
    check_destination(location)
    with _failure("save", location, folder), locked(folder.fs, folder.path) as confirm_lock:
        files = _files(model)
        if replaces is not None and replaces != revision(location):
            raise StoreError("another process has saved it since this one began: run it again")
        if folder.attributes() and sibling.attributes() and not _whole(folder):
            # An earlier save was cut short, and the sibling may be the only whole copy.
            with suppress(Unreadable):
                folder.write(_files(sibling.read()))
        if not folder.attributes():
            sibling.remove()  # It outlived a deleted model, and must not stand in for this one.
        for place in (sibling, folder) if folder.attributes() else (folder,):
            confirm_lock()
            place.write(files)
            place.read()
        confirm_lock()
        sibling.remove()


def revision(location: Location) -> str:
    """The checksum of the model that `load_model` would read, or "" if there is none."""
    folder, sibling = _folders(location)
    found = folder.attributes() or {}
    if found.get("incomplete"):
        found = sibling.attributes() or {}
    return str(found.get("checksum", ""))


def check_destination(location: Location) -> None:
    """Refuse a path at which a save would fail, or touch something other than a model."""
    folder, sibling = _folders(location)
    with _failure("save", location, folder):
        if not is_local(folder.fs) and "/" not in folder.path.strip("/"):
            raise StoreError("name a folder inside the bucket, such as model.zarr")
        for place in (folder, sibling):
            place.check_writable()
        for place in (folder, sibling) if folder.attributes() else (folder,):
            place.probe()


def load_model(location: Location) -> Fitted:
    """The model at a path, or its sibling copy if a save is replacing it or was cut short."""
    folder, sibling = _folders(location)
    with _failure("load", location, folder):
        model = _either(folder, sibling)
        if not isinstance(model, Model | JointModel | Forecaster):
            raise StoreError("it is a checkpoint, not a model")
        return model


def _either(folder: Folder, sibling: Folder) -> Any:
    for _ in range(_LOOKS):
        with suppress(Unreadable):
            return folder.read()
        if not (folder.attributes() or {}).get("incomplete"):
            continue
        with suppress(Unreadable):
            if sibling.attributes():
                return sibling.read()
    return folder.read()


def _whole(folder: Folder) -> bool:
    try:
        folder.read()
    except Unreadable:
        return False
    return True


@contextmanager
def _failure(verb: str, location: Location, folder: Folder) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        reason = str(error).removeprefix(f"{folder.name}: ")
        raise StoreError(f"cannot {verb} the model at {location}: {reason}") from None


def _folders(location: Location) -> tuple[Folder, Folder]:
    folder = Folder.at(location)
    return folder, replace(folder, path=f"{folder.path}.saving")


def _files(model: Fitted) -> dict[str, bytes]:
    dataset = to_dataset(model, task=model.task.name, settings=model.summary.get("settings"))
    return serialize(
        dataset.set_coords([it for it in dataset if str(it).endswith("anchors_levels")])
    )
