"""MLflow's UI for a local store: on loopback only, and in two processes instead of sixteen."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from cadsearch.errors import CadsearchError, InputError
from cadsearch.tracking.store import Store

_HOST = "127.0.0.1"
_USUAL_PORT = 5000
_START_SECONDS = 180


@contextmanager
def serving(store: Store, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Start MLflow's UI, and yield the server's address and process once it answers."""
    port = _free_port(port)
    command = [sys.executable, "-m", "mlflow", "server", f"--host={_HOST}", f"--port={port}"]
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,  # a command line would show its password
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with tempfile.TemporaryFile() as output:
        server = subprocess.Popen(
            [*command, "--workers=1"],
            env=os.environ | settings,
            cwd=store.database and store.database.parent,
            stdout=output,
            stderr=output,
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    said = output.read()[-500:].decode(errors="replace")
                    raise CadsearchError(f"MLflow's UI did not start. It said: {said}")
                time.sleep(0.2)
            yield f"http://{_HOST}:{port}", server
        finally:
            _end(server)


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else [_USUAL_PORT, 0]:
        with suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    raise InputError(f"Port {wanted} is in use or not allowed. Choose another --port.")


def _answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection((_HOST, port), timeout=1):
        return True
    return False


def _end(server: subprocess.Popen[bytes]) -> None:
    with suppress(psutil.NoSuchProcess):
        family = psutil.Process(server.pid).children(recursive=True)
        server.terminate()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    server.wait()
