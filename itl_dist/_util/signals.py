"""Stopping cleanly. Ctrl-C reaches every process of a command, but only one should act on it."""

import contextvars
import functools
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import resource_tracker
from typing import TypeVar

import psutil

T = TypeVar("T")


def block_sigint(start: Callable[[], T]) -> T:
    """Start processes that never receive Ctrl-C. This one acts on it once ``start`` has returned.

    They inherit the signal mask of the thread that starts them.
    """

    def run() -> T:
        if hasattr(signal, "pthread_sigmask"):
            resource_tracker.ensure_running()  # Its first start would undo the mask.
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        return start()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, run).result()


@functools.cache
def shutdown_deadline(seconds: float) -> None:
    """From now on, end this process and its children if it outlives a request to stop."""
    listener, waker = socket.socketpair()
    waker.setblocking(False)
    # The wake-up socket gets each signal, even if a library has replaced the handler.
    signal.set_wakeup_fd(waker.detach())

    def watch() -> None:
        while (number := listener.recv(1)[0]) not in (signal.SIGINT, signal.SIGTERM):
            pass
        time.sleep(seconds)
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                child.terminate()
        os._exit(128 + number)

    threading.Thread(target=watch, daemon=True).start()
