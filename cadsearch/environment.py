"""Changing the process's settings for a while, as Ray and MLflow need, and putting them back."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

UNSUPPORTED = "cadsearch supports Linux only. On Windows use WSL 2, and on macOS a Linux container."

USERS_HOME = "CADSEARCH_USERS_HOME"  # for a user's script, where Ray has a HOME of its own

MLFLOW_RUN_VARIABLES = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "MLFLOW_EXPERIMENT_NAME")


def mlflow_settings(folder: Path) -> dict[str, str]:
    """The environment in which MLflow keeps its runs as plain files in that folder."""
    return {
        "MLFLOW_TRACKING_URI": folder.as_uri(),
        "MLFLOW_REGISTRY_URI": folder.as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }


def usable_cores() -> int:
    """The cores that this process may use, as ``taskset``, Slurm or a container limits them."""
    from joblib import cpu_count  # unlike Ray's own count, it follows the CPU affinity

    return int(cpu_count())


@contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the block. Any that libraries set meanwhile are undone too."""
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        # Only what has changed, since a write can crash a native thread of Ray's that is reading.
        os.environ.update(before.items() - os.environ.items())


@contextmanager
def silenced(*loggers: str) -> Iterator[None]:
    """Let these loggers pass only critical messages, for the block."""
    levels = {logger: logger.level for logger in map(logging.getLogger, loggers)}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextmanager
def replaced(module: object, name: str, value: object) -> Iterator[None]:
    """Replace an attribute for the block, where a library offers no setting."""
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)


@contextmanager
def set_to(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Give a context variable that value for the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
