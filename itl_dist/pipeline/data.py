"""The ``data`` section of a config, and the source that it opens."""

from contextlib import AbstractContextManager

from itl_dist.errors import InputError
from itl_dist.model import Model
from itl_dist.pipeline.section import Section
from itl_dist.rows import Source
from itl_dist.tables.files import open_source
from itl_dist.training.context import Monitor


class Data(Section):
    """Where the rows are, and what their columns mean."""

    source: str | None = None
    target: str | None = None
    drop: list[str] = []
    weight: str | None = None

    def open(self, monitor: Monitor, model: Model | None = None) -> AbstractContextManager[Source]:
        """The rows, read for training or for a fitted ``model``."""
        if self.source is None:
            raise InputError("data.source: name the data to read")
        return open_source(self.source)
