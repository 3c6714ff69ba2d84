"""Watching a job that runs in the driver's own process, where a user may be watching it too."""

import atexit
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from cadsearch.search.spool import Relay, Spool, Watcher

_SECONDS_BETWEEN_ECHOES = 0.05
_SECONDS_BETWEEN_POINTS = 1.0
_CLEAR_LINE = b"\r\x1b[2K"  # of the progress bar, which is drawn again below


@contextmanager
def watched_here(watcher: Watcher | None) -> Iterator[None]:
    """Watch the block as a worker's job is watched, and echo its output on stderr.

    The output goes straight to the watcher's file, so a crash of this process loses none of it.
    """
    spool = _spool(os.getpid())
    output = watcher.output if watcher else spool.folder / "unwatched"
    relay = Relay(watcher)
    spool.output(0).touch()  # which shows that a job is running
    try:
        with _following(output, spool, relay), spool.filling(output):
            yield
    finally:
        left = spool.emptied(0)
        if not (watcher and output.stat().st_size):
            output.unlink(missing_ok=True)
    relay.take(left)


@cache
def _spool(process: int) -> Spool:
    folder = tempfile.mkdtemp(prefix="cadsearch-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Spool(Path(folder))


@contextmanager
def _following(output: Path, spool: Spool, relay: Relay) -> Iterator[None]:
    is_over = threading.Event()
    with (
        output.open("a+b") as file,  # which starts at its end
        os.fdopen(os.dup(2), "wb", buffering=0) as terminal,
        ThreadPoolExecutor(1) as thread,
    ):
        following = thread.submit(_follow, file, terminal, spool, relay, is_over)
        try:
            yield
        finally:
            is_over.set()
        following.result()


def _follow(
    file: BinaryIO, terminal: BinaryIO, spool: Spool, relay: Relay, is_over: threading.Event
) -> None:
    latest = time.monotonic()
    is_mid_line = False
    is_last = False
    while not is_last:
        is_last = is_over.wait(_SECONDS_BETWEEN_ECHOES)
        if new := file.read():
            clear = _CLEAR_LINE if terminal.isatty() and not is_mid_line else b""
            is_mid_line = not new.endswith(b"\n")
            with suppress(OSError):  # the terminal has gone, and the sweep goes on
                terminal.write(clear + new)
        if time.monotonic() - latest > _SECONDS_BETWEEN_POINTS:
            relay.take(spool.news(0, relay.taken))
            latest = time.monotonic()
