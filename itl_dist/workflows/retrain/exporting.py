"""The ``export`` section: the current version as an ONNX file."""

from itl_dist._util.progress import Monitor
from itl_dist.storage.registry.versions import Registry
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.export import export_model


def export_current(config: Config, monitor: Monitor) -> str:
    """Write the file, and say where it is.

    Every run writes it, so it also follows a promotion by hand, a rollback, or other levels.
    """
    location, section = str(config.registry), config.export
    number = Registry.at(location).index().current
    assert section is not None
    assert number is not None
    monitor.stage(f"Exporting version {number}")
    monitor.notice_all(export_model(location, section.path(number), section.levels, number).notices)
    return section.path(number)
