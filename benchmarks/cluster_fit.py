"""One fit on a local cluster: its time, its memory, and what the CPU time goes to.

Memory is what a process holds apart from mapped files, so it leaves out the page cache. Traffic is
all that crosses the loopback interface, so this needs a quiet Linux machine.
"""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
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
    """Adds up the seconds in which the driver waits for any worker, and the CPU time of jobs.

    Jobs that need features grow trees, and the others train a network. ``widths`` has the most
    jobs of each kind that were gathered at once.
    """

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self.cpu, self.widths, self.passes = Counter(), Counter(), 0
        self._waits: list[tuple[float, float]] = []

    def scan(self, *arguments: Any) -> Iterator[Any]:
        results = super().scan(*arguments)
        while True:
            with self._waiting():
                found = list(islice(results, 1))
            if not found:
                return
            yield found[0]

    def load(self, *arguments: Any) -> Any:
        return self._timed(super().load(*arguments))

    def load_growing(self, *arguments: Any) -> Any:
        return self._timed(super().load_growing(*arguments))

    def waited(self) -> float:
        """The seconds in which at least one of the driver's threads waited."""
        total = reached = 0.0
        for start, stop in sorted(self._waits):
            total, reached = total + max(stop - max(start, reached), 0), max(reached, stop)
        return total

    def _timed(self, blocks: Any) -> Any:
        def reduce(operation: Any, reduce: Any = blocks.reduce) -> Any:
            self.passes += 1
            with self._waiting():
                return reduce(operation)

        def gather(jobs: Any, features: bool = True, gather: Any = blocks.gather) -> list[Any]:
            kind = "trees" if features else "network"
            with self._waiting():
                done = gather([(draw, partial(_metered, work)) for draw, work in jobs], features)
            self.cpu[kind] += sum(seconds for _, seconds in done)
            self.widths[kind] = max(self.widths[kind], len(jobs))
            return [result for result, _ in done]

        blocks.reduce, blocks.gather, self.plan = reduce, gather, blocks.assignment.plan
        return blocks

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._waits.append((started, time.perf_counter()))


def _metered(work: Any, drawn: list[Any], threads: int) -> tuple[Any, float]:
    """The workers are single-threaded, so a job's time is all on its own thread."""
    started = time.thread_time()
    return work(drawn, threads), time.thread_time() - started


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
    """Fit the target y on single-threaded workers, and store the model at ``out``."""
    config = Config.read(None, data={"source": source, "target": "y"}, model={"effort": effort})
    with connect(workers=workers, memory_limit=memory_limit) as client:
        executor, log = Timed(client), Log()
        used = sum(client.run(time.process_time).values())
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        with peak_memory() as peaks, config.open_training_rows(log) as rows:
            model = train(config, plan(config, rows, executor, log), f"{out}.checkpoints")
        seconds = time.perf_counter() - log.started
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - sent
        used = sum(client.run(time.process_time).values()) - used
    save_model(model, out)
    serial = seconds - executor.waited()
    return {
        **peaks,
        "trees": executor.cpu["trees"],
        "network": executor.cpu["network"],
        "row_work": used - executor.cpu.total(),
        "tree_jobs": executor.widths["trees"],
        "replicas": executor.widths["network"],
        "rows": model.summary["rows"],
        "effort": effort,
        "workers": workers,
        "seconds": seconds,
        "serial": serial,
        "serial_share": serial / seconds,
        "pass_count": executor.passes,
        "rounds": model.summary["chosen"].get("n_rounds", 0),
        "place": executor.plan.place,
        "row_bytes": executor.plan.row_bytes,
        "traffic": sent,
    }
