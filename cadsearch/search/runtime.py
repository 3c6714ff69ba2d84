"""The Ray that trials run on: an embedded one, a cluster, or one that the caller started."""

import logging
import math
import os
import secrets
import signal
import socket
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray
from ray._private import ray_constants, services
from ray._raylet import AuthenticationTokenLoader
from ray.exceptions import AuthenticationError

from cadsearch.environment import environment, silenced
from cadsearch.errors import CadsearchError, InputError
from cadsearch.signals import handling
from cadsearch.spec.options import ComputeOptions

log = logging.getLogger(__name__)

_PRIVACY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback, and look for no other address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # one report is posted even when disabled
}


@contextmanager
def ray_runtime(compute: ComputeOptions) -> Iterator[bool]:
    """Yields whether more nodes may join. A runtime that the caller started is left running."""
    with ExitStack() as stack:
        is_embedded = not (ray.is_initialized() or compute.address)
        if not ray.is_initialized():
            stack.enter_context(silenced("ray"))
            stack.enter_context(_embedded(compute) if is_embedded else _joined(compute))
        gpus = ray.cluster_resources().get("GPU", 0)
        if compute.gpus_per_trial > gpus:
            raise InputError(
                f"Each trial asks for {compute.gpus_per_trial:g} GPU, and Ray sees {gpus:g}. "
                "Leave out --gpus-per-trial, or join a cluster that has one."
            )
        yield not is_embedded


def capacity(compute: ComputeOptions) -> int:
    """The trials that fit on the nodes that are up."""
    total = ray.cluster_resources()
    by_gpu = total.get("GPU", 0) / compute.gpus_per_trial if compute.gpus_per_trial else math.inf
    return int(min(total.get("CPU", 0) / compute.cpus_per_trial, by_gpu))


@contextmanager
def _embedded(compute: ComputeOptions) -> Iterator[None]:
    cpus = compute.workers and compute.workers * compute.cpus_per_trial
    # Socket paths start here and may not pass 107 bytes, which a long TMPDIR would break.
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    with (
        tempfile.TemporaryDirectory(prefix="cs", dir=parent, ignore_cleanup_errors=True) as folder,
        environment({**_PRIVACY, "RAY_AUTH_TOKEN": secrets.token_hex(32)}),
        _rereading_settings(),
        ExitStack() as stack,
    ):
        stack.callback(ray.shutdown)
        with environment(_private_home(Path(folder))):
            _init(address="local", num_cpus=cpus, include_dashboard=False, _temp_dir=folder)
        if compute.cpus_per_trial > (cores := ray.cluster_resources()["CPU"]):
            raise InputError(f"--cpus-per-trial must not exceed this machine's {cores:g} cores.")
        yield


def _private_home(folder: Path) -> dict[str, str]:
    """Ray probes cloud-metadata addresses, whatever it is told, unless HOME holds this file."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    still_the_users = {"XDG_CACHE_HOME": ".cache", "PYTHONUSERBASE": ".local"}
    return {"HOME": str(folder)} | {
        name: os.environ.get(name, str(Path.home() / default))
        for name, default in still_the_users.items()
    }


@contextmanager
def _rereading_settings() -> Iterator[None]:
    """Ray reads these two settings once per process, perhaps before they were made."""
    may_listen, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = may_listen
        AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _joined(compute: ComputeOptions) -> Iterator[None]:
    address = _await_cluster(str(compute.address), compute.wait)
    with environment({}), ExitStack() as stack:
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
                f"Cannot join the cluster at {address}: {error} Run cadsearch on one of its "
                "nodes, or through ray job submit."
            ) from None
        yield


def _await_cluster(address: str, patience: float) -> str:
    """Ray itself would retry for minutes without a word."""
    if address != "auto" and ("://" in address or not address.rpartition(":")[2].isdigit()):
        raise InputError(
            f"--address must be auto or HOST:PORT; got {address!r}. To reach a cluster from "
            "outside, use ray job submit."
        )
    deadline, has_warned = time.monotonic() + patience, False
    while time.monotonic() < deadline:
        try:
            found = address
            if address == "auto":
                found = services.get_ray_address_from_environment("auto", None)
            host, _, port = found.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=2).close()
        except OSError:
            if not has_warned:
                has_warned = True
                log.warning(
                    f"Waiting for the Ray cluster at {address}. "
                    f"Giving up after {patience:g} s (--wait)."
                )
            time.sleep(1)
        else:
            return found
    raise CadsearchError(f"No Ray cluster answered at {address} in {patience:g} s.")


def _init(**arguments: object) -> None:
    # ray.init replaces the SIGTERM handler with one that aborts without cleaning up.
    with (
        handling(signal.getsignal(signal.SIGTERM), signal.SIGTERM),
        warnings.catch_warnings(action="ignore"),
    ):
        ray.init(configure_logging=False, log_to_driver=False, **arguments)  # type: ignore[arg-type]
