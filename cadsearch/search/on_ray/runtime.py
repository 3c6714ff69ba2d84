"""The Ray that trials run on: an embedded one, a cluster, or one that the caller started."""

import os
import secrets
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray
from ray.exceptions import AuthenticationError

from cadsearch.environment import environment, silenced
from cadsearch.errors import CadsearchError, InputError
from cadsearch.search.on_ray import internals
from cadsearch.search.on_ray.head import await_head, watching_head
from cadsearch.search.on_ray.nodes import can_launch_gpus
from cadsearch.search.on_ray.tether import tethered
from cadsearch.signals import uninterrupted
from cadsearch.spec.options import ComputeOptions

_PRIVACY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback, and look for no other address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # one report is posted even when disabled
}
# Ray would wait for one on each core, and Tune, which starts its own, cannot use them.
_NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


@contextmanager
def ray_runtime(compute: ComputeOptions) -> Iterator[bool]:
    """Yields whether more nodes may join. A runtime that the caller started is left running."""
    with ExitStack() as stack:
        is_embedded = not (ray.is_initialized() or compute.address)
        if not ray.is_initialized():
            stack.enter_context(silenced("ray"))
            stack.enter_context(internals.without_worker_logs())
            stack.enter_context(_embedded(compute) if is_embedded else _joined(compute))
        gpus = ray.cluster_resources().get("GPU", 0)
        if compute.gpus_per_trial > gpus and (is_embedded or not can_launch_gpus()):
            raise InputError(
                f"Each trial asks for {compute.gpus_per_trial:g} GPU, and Ray sees {gpus:g}. "
                "Leave out --gpus-per-trial, or join a cluster that has one."
            )
        yield not is_embedded


@contextmanager
def _embedded(compute: ComputeOptions) -> Iterator[None]:
    cpus = compute.workers and compute.workers * compute.cpus_per_trial
    # Socket paths start here and may not pass 107 bytes, which a long TMPDIR would break.
    parent = os.environ.get("RAY_TMPDIR", "/tmp")
    with (
        tempfile.TemporaryDirectory(prefix="cs", dir=parent, ignore_cleanup_errors=True) as folder,
        environment({**_PRIVACY, **_NO_SPARE_WORKERS, "RAY_AUTH_TOKEN": secrets.token_hex(32)}),
        internals.on_loopback_with_a_fresh_token(),
        internals.without_cluster_services(),
        tethered(folder),
        ExitStack() as stack,
    ):
        stack.callback(ray.shutdown)
        try:
            # A Ray that is half started cannot be shut down, and aborts the process.
            with environment(_private_home(Path(folder))), uninterrupted():
                _init(address="local", num_cpus=cpus, include_dashboard=False, _temp_dir=folder)
        except Exception as error:  # Ray raises this very class when its node is slow to start
            raise CadsearchError(
                f"Ray did not start, as can happen when the machine is overloaded or {parent} is "
                f"full. Run the same command again. Ray said: {error}"
            ) from None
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
def _joined(compute: ComputeOptions) -> Iterator[None]:
    address = await_head(str(compute.address), compute.wait)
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
            raise CadsearchError(f"Cannot join the cluster at {address}: {error}") from None
        yield


def _init(**arguments: object) -> None:
    with internals.without_signal_handlers(), warnings.catch_warnings(action="ignore"):
        ray.init(configure_logging=False, log_to_driver=False, **arguments)  # type: ignore[arg-type]
