"""The base of every part of a config."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A part of the config. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True)
