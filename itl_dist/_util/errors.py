"""Errors and warnings whose message is meant for the user, on one line."""


class ItlError(Exception):
    """A failure that the message explains in full."""


class InputError(ItlError, ValueError):
    """Data, a level or a setting that cannot be used."""


class StoreError(ItlError, OSError):
    """A stored model that cannot be read or written."""


class ClusterError(ItlError, RuntimeError):
    """A cluster that cannot start or finish the work."""


class ItlWarning(UserWarning):
    """A notice about data that was used, but perhaps not as the user expects."""
