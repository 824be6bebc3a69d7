"""Run an itl command on workers that SLURM starts, and cancel them when it ends.

    python cluster/slurm.py --interface ib0 --jobs 4 -- itl fit DATA --target COL --out MODEL

The scheduler and the command run on this node. The nodes must share this Python environment
and the current folder, where the run's TLS credentials are kept until it ends.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Client, Security

from itl_dist.executors.local_cluster import share_cores

HOSTS = Path(__file__).resolve().parent / "hosts"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--interface", required=True, help="the network to listen on, here and on every node")
    add("--jobs", type=int, default=2, help="SLURM jobs (%(default)s)")
    add("--cores", type=int, default=8, help="cores of a job, up to 8 a worker (%(default)s)")
    add("--memory", default="32GB", help="memory of a job (%(default)s)")
    add("--walltime", default="02:00:00", help="time limit of a job (%(default)s)")
    add("--queue", help="the partition")
    add("--account", help="the account to charge")
    add("--scratch", help="a folder on each node's own disk")
    add("--wait", type=float, default=3600, help="seconds to wait in the queue (%(default)s)")
    add("--dry-run", action="store_true", help="print the job script, and submit nothing")
    add("command", nargs="+", help="the command, to which --scheduler is added")
    return parser.parse_args()


def open_cluster(options: argparse.Namespace, certificates: Path) -> SLURMCluster:
    files = {
        f"tls_{role}_{kind}": str(certificates / role / f"{kind}.pem")
        for role in ("scheduler", "worker", "client")
        for kind in ("cert", "key")
    }
    authority = str(certificates / "client/ca.pem")
    return SLURMCluster(
        job_name="itl-worker",
        queue=options.queue,
        account=options.account,
        walltime=options.walltime,
        cores=options.cores,
        processes=share_cores(options.cores, None, None)[0],
        memory=options.memory,
        local_directory=options.scratch,
        interface=options.interface,
        security=Security(require_encryption=True, tls_ca_file=authority, **files),
        # Dask's HTTP pages ask for no certificate, so they stay on loopback.
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )


def main() -> int | str:
    options = arguments()
    if not (options.dry_run or shutil.which("sbatch")):
        return "error: sbatch is not on the PATH: run this on a node of a SLURM cluster"
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix=".itl-tls-", dir=".") as folder:
        certificates = Path(folder, "tls").resolve()
        subprocess.run([HOSTS / "certificates.sh", certificates], check=True, capture_output=True)
        with open_cluster(options, certificates) as cluster:
            if options.dry_run:
                print(cluster.job_script())
                return 0
            cluster.scale(jobs=options.jobs)
            with Client(cluster) as client:
                try:
                    client.wait_for_workers(1, options.wait)
                except TimeoutError:
                    return f"error: no worker started in {options.wait:g} s: see slurm-*.out"
            command = [*options.command, "--scheduler", cluster.scheduler_address]
            return subprocess.call([HOSTS / "with-tls.sh", certificates / "client", *command])


if __name__ == "__main__":
    sys.exit(main())
