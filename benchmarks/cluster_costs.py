"""One fit on a local cluster: its time, its memory, and how much of it is the driver's alone.

Memory is what a process holds apart from mapped files, so it leaves out the page cache. Traffic is
all that crosses the loopback interface, so this needs a quiet Linux machine.
"""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from itl_dist._util.progress import Monitor
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.local_cluster import connect
from itl_dist.storage.models import save_model
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.train import plan, train

Figures = dict[str, Any]


class Log(Monitor):
    def __init__(self) -> None:
        self.started = time.perf_counter()

    def inform(self, text: str) -> None:
        print(f"{time.perf_counter() - self.started:6.0f} s  {text}", file=sys.stderr, flush=True)

    stage = notice = inform


class Timed(ClusterExecutor):
    """Adds up the seconds for which the driver waits for scans, passes and jobs."""

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self.seconds, self.calls = Counter(), Counter()

    def scan(self, *arguments: Any) -> Iterator[Any]:
        return iter(self._timed("scan", lambda: list(ClusterExecutor.scan(self, *arguments)))())

    def load_growing(self, *arguments: Any) -> Any:
        self.blocks = blocks = super().load_growing(*arguments)
        blocks.reduce = self._timed("passes", blocks.reduce)
        blocks.gather = self._timed("jobs", blocks.gather)
        return blocks

    def _timed(self, name: str, function: Any) -> Any:
        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            self.seconds[name] += time.perf_counter() - started
            self.calls[name] += 1
            return result

        return call


@contextmanager
def peak_memory() -> Iterator[Figures]:
    """Yield a dictionary of the peak bytes of this process and of its largest child."""
    peaks, done, driver = {"driver": 0, "worker": 0}, threading.Event(), psutil.Process()
    processes = [("driver", driver), *(("worker", it) for it in driver.children())]

    def watch() -> None:
        while not done.wait(0.05):
            for name, process in processes:
                with suppress(psutil.NoSuchProcess):
                    memory = process.memory_info()
                    peaks[name] = max(peaks[name], memory.rss - memory.shared)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        done.set()


def measure(source: str, out: str, effort: str, workers: int, memory_limit: str) -> Figures:
    """Fit the target y of over 100,000 rows, and store the model at ``out``."""
    config = Config.read(None, data={"source": source, "target": "y"}, model={"effort": effort})
    with connect(workers=workers, memory_limit=memory_limit) as client:
        executor, log = Timed(client), Log()
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        with peak_memory() as peaks, config.open_training_rows(log) as rows:
            model = train(config, plan(config, rows, executor, log), f"{out}.checkpoints")
        seconds = time.perf_counter() - log.started
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - sent
    save_model(model, out)
    serial = seconds - executor.seconds.total()
    return {
        **peaks,
        **executor.seconds,
        "rows": model.summary["rows"],
        "effort": effort,
        "workers": workers,
        "seconds": seconds,
        "serial": serial,
        "serial_share": serial / seconds,
        "pass_count": executor.calls["passes"],
        "rounds": model.summary["chosen"]["n_rounds"],
        "place": executor.blocks.plan.place,
        "row_bytes": executor.blocks.plan.row_bytes,
        "traffic": sent,
    }
