"""Tying an embedded Ray's processes to this one: they end with it, and never before it.

Left alone, Ray's agents outlive a node that is killed. And a SIGTERM sent to every process, as by
``timeout`` or a batch scheduler, ends Ray first, which leaves this process waiting for it.
"""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cadsearch.search.on_ray import internals

# Its input ends when this process does, even by kill -9. Then it ends its own process group.
_KEEPER = 'read _; rm -rf "$0"; kill -s KILL 0'


@contextmanager
def tethered(folder: str) -> Iterator[None]:
    """For the processes that Ray starts meanwhile. ``folder`` goes too if this one is killed."""
    with _deaf_to_sigterm():
        keeper = subprocess.Popen(
            ["/bin/sh", "-c", _KEEPER, folder], stdin=subprocess.PIPE, process_group=0
        )

    class Tethered(subprocess.Popen[bytes]):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs["process_group"] = keeper.pid
            with _deaf_to_sigterm():
                super().__init__(*args, **kwargs)

        def terminate(self) -> None:
            self.kill()

    with keeper, internals.starting_processes_with(Tethered):
        try:
            yield
        finally:
            os.killpg(keeper.pid, signal.SIGKILL)


@contextmanager
def _deaf_to_sigterm() -> Iterator[None]:
    """A process that is started meanwhile stays so."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
