"""Fit across separate hosts, on one Linux machine, and cut one worker off in mid-fit.

An S3 server, a scheduler, two workers and the driver each get a network namespace, with no
route to anything but each other. The same fit runs twice over mutual TLS, from S3 to S3. Half
of the way through the second, a worker's link goes down. The two models must be identical.

Needs root, iproute2, openssl, and MinIO or moto. Everything that it creates is removed.
"""

import argparse
import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

HOSTS = Path(__file__).resolve().parent / "hosts"
NAMES = ("driver", "s3", "scheduler", "worker1", "worker2")
ADDRESS = {name: f"192.0.2.{k}" for k, name in enumerate(NAMES, 1)}
SCHEDULER = f"tls://{ADDRESS['scheduler']}:8786"
CONFIG = "model: {kernel: partition, n_trees: 16}\ncluster: {timeout: 40}\n"


def ip(command: str) -> None:
    done = subprocess.run(["ip", *command.split()], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"error: ip {command}: {done.stderr.strip()}")


def create_network(stack: contextlib.ExitStack, prefix: str) -> None:
    """A namespace for each host, and one more for the switch between them."""
    switch = f"{prefix}switch"
    for name in ("switch", *NAMES):
        ip(f"netns add {prefix}{name}")
        stack.callback(ip, f"netns delete {prefix}{name}")
    ip(f"-n {switch} link add bridge0 up type bridge")
    for name in NAMES:
        ip(f"-n {switch} link add to-{name} type veth peer name eth0 netns {prefix}{name}")
        ip(f"-n {switch} link set to-{name} master bridge0 up")
        ip(f"-n {prefix}{name} address add {ADDRESS[name]}/24 dev eth0")
        for link in ("lo", "eth0"):
            ip(f"-n {prefix}{name} link set {link} up")


def run_hosts(rows: int) -> int:
    """Start every host, and return the driver's exit code."""
    prefix, secret = f"itl-{os.getpid()}-", secrets.token_hex(16)
    environment = {key: it for key, it in os.environ.items() if not key.startswith("AWS_")}
    environment |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    environment |= dict.fromkeys(["AWS_ACCESS_KEY_ID", "MINIO_ROOT_USER"], "itl")
    environment |= dict.fromkeys(["AWS_SECRET_ACCESS_KEY", "MINIO_ROOT_PASSWORD"], secret)
    environment["AWS_ENDPOINT_URL"] = f"http://{ADDRESS['s3']}:9000"
    environment["AWS_EC2_METADATA_DISABLED"] = "true"
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    s3 = [sys.executable, "-m", "moto.server", "-H", ADDRESS["s3"], "-p", "9000"]
    if shutil.which("minio"):
        s3 = ["minio", "server", "s3", "--address", f"{ADDRESS['s3']}:9000", "--certs-dir", "certs"]
    worker = [HOSTS / "worker.sh", "tls/worker", SCHEDULER, "--nworkers=1", "--nthreads=1"]
    worker += ["--memory-limit=2GB"]
    driver = [sys.executable, Path(__file__).resolve(), f"--rows={rows}", f"--inside={prefix}"]
    commands = {
        "s3": s3,
        "scheduler": [HOSTS / "scheduler.sh", "tls/scheduler"],
        "worker1": [*worker, "--local-directory=worker1"],
        "worker2": [*worker, "--local-directory=worker2"],
        "driver": [HOSTS / "with-tls.sh", "tls/client", *driver],
    }
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        subprocess.run([HOSTS / "certificates.sh", folder / "tls"], check=True, capture_output=True)
        create_network(stack, prefix)
        for name, command in commands.items():
            log = (
                None if name == "driver" else stack.enter_context(open(folder / f"{name}.log", "w"))
            )
            process = subprocess.Popen(
                ["ip", "netns", "exec", prefix + name, *command],
                cwd=folder,
                env=environment | {"LISTEN": ADDRESS[name]},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            stack.callback(process.wait)
            stack.callback(kill_group, process.pid)
        if code := process.wait():
            for path in sorted(folder.glob("*.log")):
                print(f"--- {path.name}", *path.read_text().splitlines()[-10:], sep="\n")
        return code


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def drive(rows: int, prefix: str) -> int:
    """In the driver's namespace: upload rows, fit twice, and compare the models."""
    import numpy as np
    import pandas as pd
    import s3fs
    import xarray as xr
    from distributed import Client

    with Client(SCHEDULER, timeout=180) as client:
        client.wait_for_workers(2, 180)
        s3fs.S3FileSystem().mkdir("itl")
        rng = np.random.default_rng(0)
        for part in range(4):
            frame = pd.DataFrame(rng.random((rows // 4, 4)), columns=list("abcd"))
            frame["y"] = np.sin(6 * frame["a"]) + frame["b"] * rng.normal(size=len(frame))
            frame.to_parquet(f"s3://itl/data/{part}.parquet")

        def tasks() -> int:
            return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

        fit("calm")
        total, cut = tasks(), []

        def cut_half_way() -> None:
            if not cut and (count := tasks() - total) >= total / 2:
                ip(f"-n {prefix}switch link set to-worker2 down")
                cut.append(count)

        fit("cut", cut_half_way)
        after = tasks() - total - sum(cut)
    if not (cut and after):
        sys.exit("error: the fit was over before the cut: give more --rows")
    calm, disturbed = (xr.open_zarr(f"s3://itl/{name}.zarr") for name in ("calm", "cut"))
    same = calm.attrs["checksums"] == disturbed.attrs["checksums"]
    print(f"The calm fit ran {total} tasks. The other ran {cut[0]} before the cut, {after} after.")
    print(f"The models' {len(calm.variables)} arrays {'are identical' if same else 'DIFFER'}.")
    return int(not same)


def fit(name: str, meanwhile: Callable[[], None] = lambda: None) -> None:
    Path("config.yaml").write_text(CONFIG)
    options = f"--config=config.yaml --out=s3://itl/{name}.zarr --scheduler={SCHEDULER}"
    process = subprocess.Popen(["itl", "fit", "s3://itl/data", "--target=y", *options.split()])
    while process.poll() is None:
        meanwhile()
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"error: the {name} fit failed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000, help="simulated rows (%(default)s)")
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.exit(drive(given.rows, given.inside) if given.inside else run_hosts(given.rows))
