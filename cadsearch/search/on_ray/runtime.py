"""The Ray that jobs run on: an embedded one, a cluster, or one that the caller started.

An embedded Ray's processes are tied to this one, so that they end with it and never before it. Left
alone, Ray's agents outlive a node that is killed. And a SIGTERM sent to every process, as by
``timeout`` or a batch scheduler, ends Ray first, which leaves this process waiting for it.
"""

import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import AuthenticationError

from cadsearch.environment import USERS_HOME, environment, silenced, usable_cores
from cadsearch.errors import CadsearchError, InputError
from cadsearch.search import recorder
from cadsearch.search.on_ray import ray_internals
from cadsearch.signals import handling, uninterrupted
from cadsearch.spec.options import ComputeOptions

log = logging.getLogger(__name__)

_PRIVACY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback, and look for no other address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # one report is posted even when disabled
}
# Ray would wait for one on each core, and Tune, which starts its own, cannot use them.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}

# A shell whose input ends when this process does, even by kill -9. It then ends its process group.
_KEEPER = 'read _; rm -rf "$0"; kill -s KILL 0'

_LONGEST_ABSENCE = 45.0  # after 60 s without its head, Ray ends every node and this process


@contextmanager
def ray_runtime(compute: ComputeOptions) -> Iterator[bool]:
    """Start or join Ray, and yield whether more nodes may come. The caller's own is left up."""
    with ExitStack() as stack:
        is_embedded = not (ray.is_initialized() or compute.address)
        if not ray.is_initialized():
            stack.enter_context(silenced("ray"))
            stack.enter_context(ray_internals.without_worker_logs())
            stack.enter_context(_embedded(compute) if is_embedded else _joined(compute))
        gpus = ray.cluster_resources().get("GPU", 0)
        if is_embedded and compute.gpus_per_trial > gpus:
            raise InputError(
                f"Each trial asks for {compute.gpus_per_trial:g} GPU, and Ray sees {gpus:g}. "
                "Leave out --gpus-per-trial, or join a cluster that has one."
            )
        yield not is_embedded


@contextmanager
def _embedded(compute: ComputeOptions) -> Iterator[None]:
    cpus = compute.workers * compute.cpus_per_trial if compute.workers else usable_cores()
    # Socket paths start here and may not pass 107 bytes, which a long TMPDIR would break.
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    with (
        tempfile.TemporaryDirectory(prefix="cs", dir=parent, ignore_cleanup_errors=True) as folder,
        environment({**_PRIVACY, **_NO_SPARE_WORKERS, "RAY_AUTH_TOKEN": secrets.token_hex(32)}),
        ray_internals.on_loopback_with_a_fresh_token(),
        ray_internals.without_cluster_services(),
        _tied_to_this_process(folder),
        ExitStack() as stack,
    ):
        stack.callback(ray.shutdown)
        try:
            # A Ray that is half started cannot be shut down, and aborts the process.
            with recorder.writing, environment(_private_home(Path(folder))), uninterrupted():
                _init(address="local", num_cpus=cpus, include_dashboard=False, _temp_dir=folder)
        except Exception as error:  # Ray raises this very class when its node is slow to start
            raise CadsearchError(
                f"Ray did not start, as can happen when the machine is overloaded or {parent} is "
                f"full. Run the same command again. Ray said: {error}"
            ) from None
        cores = ray.cluster_resources()["CPU"]
        if compute.cpus_per_trial > cores:
            raise InputError(f"--cpus-per-trial must not exceed the {cores:g} cores at hand.")
        yield


def _private_home(folder: Path) -> dict[str, str]:
    """A HOME with the one file that keeps Ray from probing cloud-metadata addresses."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(folder),
        # Caches and installed packages stay the user's own.
        USERS_HOME: str(Path.home()),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
    }


@contextmanager
def _joined(compute: ComputeOptions) -> Iterator[None]:
    address = _await_head(str(compute.address), compute.wait)
    with environment({}), watching_head(address, compute.wait), ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            _init(address=address)
        except AuthenticationError:
            raise CadsearchError(
                f"The cluster at {address} refused this node's token. Set RAY_AUTH_TOKEN_PATH to "
                "a copy of the head's token file."
            ) from None
        except (ConnectionError, RuntimeError) as error:
            raise CadsearchError(
                f"Cannot join the cluster at {address}. If it uses TLS, this shell needs the same "
                f"RAY_USE_TLS and RAY_TLS_* settings as its nodes. Ray said: {error}"
            ) from None
        yield


def _init(**arguments: object) -> None:
    with (
        ray_internals.without_signal_handlers(),
        handling(signal.getsignal(signal.SIGTERM), signal.SIGTERM),  # Ray's core sets one too
        warnings.catch_warnings(action="ignore"),
    ):
        ray.init(configure_logging=False, log_to_driver=False, **arguments)  # type: ignore[arg-type]


@contextmanager
def _tied_to_this_process(folder: str) -> Iterator[None]:
    """Have the processes that Ray starts meanwhile end with this one. ``folder`` goes too."""
    with _sigterm_blocked():
        keeper = subprocess.Popen(
            ["/bin/sh", "-c", _KEEPER, folder], stdin=subprocess.PIPE, process_group=0
        )

    class InKeepersGroup(subprocess.Popen[bytes]):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs["process_group"] = keeper.pid
            with _sigterm_blocked():
                super().__init__(*args, **kwargs)

        def terminate(self) -> None:
            self.kill()

    with keeper, ray_internals.starting_processes_with(InKeepersGroup):
        try:
            yield
        finally:
            os.killpg(keeper.pid, signal.SIGKILL)


@contextmanager
def _sigterm_blocked() -> Iterator[None]:
    """Block SIGTERM. A process that is started meanwhile keeps it blocked."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _await_head(address: str, patience: float) -> str:
    """Wait for the head to answer and for this machine to be a node. Returns its HOST:PORT.

    Ray itself would retry without a word, and for no stated time.
    """
    if not _await(lambda: _answers(_resolved(address)), f"the Ray cluster at {address}", patience):
        raise CadsearchError(
            f"No Ray cluster answered at {address} in {patience:g} s. Start it, or leave out "
            "--address to use this machine alone."
        )
    if not _await(
        ray_internals.is_this_machine_a_node, f"this machine to join {address}", patience
    ):
        raise CadsearchError(
            f"This machine is not a node of the cluster at {address}. Run cadsearch on one of its "
            "nodes, or through ray job submit."
        )
    return _resolved(address)


@contextmanager
def watching_head(address: str, patience: float) -> Iterator[None]:
    """End the process if the head stays away, since Ray's calls to it cannot be interrupted."""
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
    named = os.environ.get("RAY_ADDRESS")
    if named and "://" not in named and named != "auto":
        return named
    return ray_internals.head_of_this_machine() or address


def _answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
    except (OSError, ValueError):
        return False
    return True
