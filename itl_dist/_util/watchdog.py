"""A process that ends this one's children if this one is killed, and so cannot end them itself."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_POLL_SECONDS = 1
_STOP_SECONDS = 5


@contextmanager
def watchdog() -> Iterator[None]:
    """Within this, no process that this one has started outlives it by more than seconds."""
    # In a separate session, it survives a signal to the whole group. -P keeps the current
    # folder, which may hold any module, off its path.
    watcher = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(os.getpid())],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        watcher.kill()
        watcher.wait()


def _watch(parent: psutil.Process) -> None:
    """List the children while the parent lives, since orphans no longer name their parent."""
    known: set[psutil.Process] = set()
    with suppress(psutil.NoSuchProcess):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            known = {child for child in known if child.is_running()}
            known.update(parent.children(recursive=True))
            time.sleep(_POLL_SECONDS)
    orphans = [child for child in known if child.pid != os.getpid()]
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        for orphan in orphans:
            with suppress(psutil.Error):
                stop(orphan)
        _, orphans = psutil.wait_procs(orphans, _STOP_SECONDS)


if __name__ == "__main__":
    _watch(psutil.Process(int(sys.argv[1])))
    from itl_dist._util.leftovers import clear_leftovers

    clear_leftovers(tempfile.gettempdir())
