"""Errors and warnings whose message is meant for the user, on one line."""


class ItlError(Exception):
    """The base of every error whose message names its cause. Bad input is also a ValueError."""


class InputError(ItlError, ValueError):
    """Data, a level or a setting that cannot be used."""


class StoreError(ItlError, OSError):
    """A stored model that cannot be read or written."""


class ClusterError(ItlError, RuntimeError):
    """A cluster that cannot start or finish the work."""


class ItlWarning(UserWarning):
    """A notice about data that was used, but perhaps not as the user expects.

    Attributes
    ----------
    kind : str
        What the notice is about, such as ``"unseen_categories"``.
    column : str or None
        The column that it concerns, if there is one.
    count : int or None
        How many rows or values it concerns, if they were counted.
    """

    kind: str = ""
    column: str | None = None
    count: int | None = None
