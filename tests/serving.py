"""A model behind ``mlflow models serve``."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil
import requests

from tests.running import free_port

_OWN_PROGRAMS = Path(sys.executable).parent


@contextmanager
def ended_afterwards(process):
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in psutil.Process(process.pid).children(recursive=True):
                member.kill()
        process.kill()
        process.communicate()


@contextmanager
def serving(model_uri, folder, programs=_OWN_PROGRAMS):
    """Yields a function from the arguments of ``requests.post`` to the decisions."""
    port = free_port()
    serve = ["mlflow", "models", "serve", "-m", model_uri, "--env-manager=local", f"--port={port}"]
    settings = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}

    def answer(**request):
        while server.poll() is None:
            with suppress(requests.ConnectionError):
                sent = requests.post(f"http://127.0.0.1:{port}/invocations", timeout=200, **request)
                assert sent.ok, sent.text
                return pd.DataFrame(sent.json()["predictions"])
            time.sleep(0.5)
        raise AssertionError("The server ended.")

    with ended_afterwards(subprocess.Popen(serve, cwd=folder, env=settings)) as server:
        yield answer


def as_request(table):
    return {"dataframe_records": json.loads(table.to_json(orient="records"))}
