"""Riding out a store that is briefly away, and saying plainly why one cannot be used."""

import logging
import os
import re
import sqlite3
import time
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import unquote

import requests
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from cadsearch.errors import CadsearchError
from cadsearch.spec.names import without_credentials

log = logging.getLogger(__name__)

Result = TypeVar("Result")

PATIENCE_SECONDS = 90
_STORE_ERRORS = (MlflowException, SQLAlchemyError, sqlite3.Error, OSError)
_PASSING = re.compile(
    r"API request to .* failed with (timeout )?exception|error code 5\d\d|5\d\d Server Error"
    r"|database is locked|psycopg2\.OperationalError",
    re.DOTALL,
)
_LASTING = re.compile(r"disk is full|No space left|SSLError|password authentication failed")
_REFUSED = re.compile(r"UNAUTHENTICATED|PERMISSION_DENIED|error code 40[13]|40[13] Client Error")
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")


def patiently(uri: str, work: Callable[[], Result], patience: float = PATIENCE_SECONDS) -> Result:
    """``work`` must be safe to repeat, since a request that failed may still have been obeyed."""
    shown, deadline = without_credentials(uri), None
    while True:
        try:
            result = work()
        except _STORE_ERRORS as error:
            if not (patience and _may_pass(error)):
                raise CadsearchError(_explain(uri, error)) from None
            if deadline is None:
                deadline = time.monotonic() + patience
                log.warning(f"MLflow at {shown} does not answer. Retrying for {patience:g} s.")
            elif time.monotonic() > deadline:
                raise CadsearchError(
                    f"MLflow at {shown} did not answer for {patience:g} s. What it had recorded "
                    "is safe: when it is back, run the same command."
                ) from None
            time.sleep(1)
        else:
            if deadline is not None:
                log.info(f"MLflow at {shown} is back.")
            return result


def _may_pass(error: Exception) -> bool:
    is_unreachable = isinstance(error, requests.ConnectionError | requests.Timeout)
    return bool(is_unreachable or _PASSING.search(str(error))) and not _LASTING.search(str(error))


def _explain(uri: str, error: Exception) -> str:
    shown = without_credentials(uri)
    if _REFUSED.search(f"{getattr(error, 'error_code', '')} {error}"):
        return (
            f"MLflow at {shown} refused the credentials, or they lack permission. Check "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
        )
    cause = _USER_INFO.sub("", str(error).strip().partition("\n")[0])
    for secret in _secrets(uri):
        cause = cause.replace(secret, "***")
    return (
        f"Cannot use the MLflow store at {shown}: {cause[:600].rstrip('.')}. "
        "When that is mended, run the same command."
    )


def _secrets(uri: str) -> list[str]:
    password = uri.partition("://")[2].rpartition("@")[0].partition(":")[2]
    in_query = re.findall(r"[?&]password=([^&]*)", uri)
    given = [os.environ.get(f"MLFLOW_TRACKING_{name}", "") for name in ("PASSWORD", "TOKEN")]
    return [secret for secret in (password, unquote(password), *in_query, *given) if secret]
