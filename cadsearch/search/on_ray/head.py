"""Waiting for a cluster's head, aloud and for a stated time. Ray would retry without a word."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cadsearch.errors import CadsearchError
from cadsearch.search.on_ray import internals

log = logging.getLogger(__name__)

_LONGEST_ABSENCE = 45.0  # after 60 s without its head, Ray ends every node and this process


def await_head(address: str, patience: float) -> str:
    """Returns the HOST:PORT that answered, once this machine runs a node too."""
    if not _await(lambda: _answers(_resolved(address)), f"the Ray cluster at {address}", patience):
        raise CadsearchError(
            f"No Ray cluster answered at {address} in {patience:g} s. Start it, or leave out "
            "--address to use this machine alone."
        )
    if not _await(internals.is_this_machine_a_node, f"this machine to join {address}", patience):
        raise CadsearchError(
            f"This machine is not a node of the cluster at {address}. Run cadsearch on one of its "
            "nodes, or through ray job submit."
        )
    return _resolved(address)


@contextmanager
def watching_head(address: str, patience: float) -> Iterator[None]:
    """Ends the process if the head stays away, since Ray's calls to it cannot be interrupted."""
    is_over = threading.Event()
    arguments = (address, min(patience, _LONGEST_ABSENCE), is_over)
    threading.Thread(target=_watch, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def _await(has_come: Callable[[], object], awaited: str, patience: float) -> bool:
    deadline = time.monotonic() + patience
    if has_come():
        return True
    log.warning(f"Waiting for {awaited}. Giving up after {patience:g} s (--wait).")
    while time.monotonic() < deadline:
        time.sleep(1)
        if has_come():
            return True
    return False


def _watch(address: str, patience: float, is_over: threading.Event) -> None:
    missed_since = None
    while not is_over.wait(1):
        if _answers(address):
            if missed_since:
                log.info("The head is back.")
            missed_since = None
        elif missed_since is None:
            missed_since = time.monotonic()
            log.warning(
                f"Waiting for the cluster's head at {address}, which has stopped answering. "
                f"Giving up after {patience:g} s."
            )
        elif time.monotonic() - missed_since > patience and not is_over.is_set():
            print(
                f"Error: The cluster's head at {address} did not answer for {patience:g} s. "
                "Finished trials are recorded: start it, then run the same command to resume.",
                file=sys.stderr,
                flush=True,
            )
            os._exit(1)


def _resolved(address: str) -> str:
    if address != "auto":
        return address
    # RAY_ADDRESS may name the dashboard, for ray job submit.
    if (named := os.environ.get("RAY_ADDRESS")) and "://" not in named and named != "auto":
        return named
    return internals.head_of_this_machine() or address


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except (OSError, ValueError):
        return False
    return True
