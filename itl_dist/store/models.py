"""Saving and loading, such that one whole model can be loaded at every moment."""

import os
from contextlib import suppress
from dataclasses import replace

from itl_dist.errors import StoreError
from itl_dist.model import Model
from itl_dist.store.dataset import to_dataset
from itl_dist.store.folder import Folder, serialize


def save_model(model: Model, location: str | os.PathLike[str]) -> None:
    """Write and verify a sibling copy, then replace the original, then remove the sibling."""
    folder, sibling = _folders(location)
    check_destination(location)
    try:
        if (folder.attributes() or {}).get("incomplete"):
            # An earlier save was cut short, and the sibling may be the only whole copy.
            with suppress(StoreError):
                folder.write(_files(sibling.read()))
        files = _files(model)
        for place in (sibling, folder) if folder.attributes() else (folder,):
            place.write(files)
            place.read()
        sibling.remove()
    except OSError as error:
        raise StoreError(f"cannot save the model at {location}: {error}") from None


def check_destination(location: str | os.PathLike[str]) -> None:
    """Refuse a path at which a save would touch something other than a model."""
    for folder in _folders(location):
        folder.check_writable()


def load_model(location: str | os.PathLike[str]) -> Model:
    """The model at a path, or its sibling copy if a save is replacing it or was cut short."""
    folder, sibling = _folders(location)
    for place in (folder, sibling, folder):  # A save may finish between two looks.
        try:
            model = place.read()
        except OSError as error:
            failure = error
        else:
            if isinstance(model, Model):
                return model
            failure = StoreError("it is a checkpoint, not a model")
    raise StoreError(f"cannot load the model at {location}: {failure}")


def _folders(location: str | os.PathLike[str]) -> tuple[Folder, Folder]:
    folder = Folder.at(location)
    return folder, replace(folder, path=f"{folder.path}.saving")


def _files(model: Model) -> dict[str, bytes]:
    dataset = to_dataset(model, task=model.task.name, settings=model.summary.get("settings", {}))
    return serialize(dataset.set_coords("anchors_levels"))
