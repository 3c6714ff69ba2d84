"""Retrying while a store is briefly unavailable, and saying plainly why one cannot be used."""

import logging
import os
import re
import sqlite3
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar
from urllib.parse import unquote

import requests
from mlflow.exceptions import MlflowException, RestException
from sqlalchemy.exc import SQLAlchemyError

from cadsearch.environment import environment
from cadsearch.errors import CadsearchError, InputError
from cadsearch.spec.names import without_credentials
from cadsearch.tracking import internals

log = logging.getLogger(__name__)

Result = TypeVar("Result")

PATIENCE = "CADSEARCH_STORE_PATIENCE"

_USUAL_PATIENCE = "90"
_STORE_ERRORS = (MlflowException, SQLAlchemyError, sqlite3.Error, OSError)
_TRANSIENT = re.compile(
    r"API request to .* failed with (timeout )?exception|Connection broken|Read timed out"
    r"|database is locked|psycopg2\.OperationalError|Could not connect to the endpoint",
    re.DOTALL,
)
_SERVER_ERROR = re.compile(r"error code 5\d\d|5\d\d Server Error|too many 5\d\d error")
_BUSY = re.compile(r"error code 4(08|29)|4(08|29) Client Error|REQUEST_LIMIT_EXCEEDED|_EXHAUSTED")
_PERMANENT = re.compile(
    r"disk is full|No space left|SSLError|FATAL: +(password|role|database|no pg)"
)
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")

# What MLflow says, and what to say instead. The first that matches is used.
_EXPLANATIONS = {
    r"disk is full|No space left|Disk quota exceeded": (
        "The disk is full, under the store at {store} or under the temporary folder. What was "
        "recorded is safe: free some space, then run the same command."
    ),
    r"No module named 'boto|import of boto": (
        "MLflow at {store} keeps its files on S3. In cadsearch's source folder, run: pip install "
        "'.[s3]'"
    ),
    r"Invalid Host header": (
        "MLflow at {store} does not accept that host name. Add the address to the server's "
        "TRACKING_URLS, or to its --allowed-hosts."
    ),
    r"UNAUTHENTICATED|error code 401|401 Client Error": (
        "MLflow at {store} refused the credentials, or got none. Check MLFLOW_TRACKING_USERNAME "
        "and MLFLOW_TRACKING_PASSWORD, or those in the URI."
    ),
    r"PERMISSION_DENIED|error code 403|403 Client Error": (
        "MLflow at {store} does not give this user permission. Ask its administrator for EDIT "
        "on the experiment and on the registered model."
    ),
    r"must be in (the )?'active'": (
        "The run or experiment being written was deleted in MLflow at {store}. Restore it there "
        "to keep its trials, then run the same command."
    ),
}


@contextmanager
def short_timeout(seconds: int) -> Iterator[None]:
    """Shorten MLflow's timeout, for requests that someone waits on while the server may hang."""
    with environment({"MLFLOW_HTTP_REQUEST_TIMEOUT": str(seconds)}):
        yield


def with_retries(uri: str, work: Callable[[], Result], patience: float | None = None) -> Result:
    """Call ``work``, and retry for ``patience`` seconds while the store is unavailable.

    ``work`` must be safe to repeat, since a request that failed may still have been obeyed.
    """
    shown = without_credentials(uri)
    deadline = None
    if patience is None:
        patience = _chosen_patience()
    while True:
        try:
            result = work()
        except Exception as error:
            if not (isinstance(error, _STORE_ERRORS) or _is_of_s3(error)):
                raise
            trouble = _transient_trouble(error)
            if not (patience and trouble):
                raise CadsearchError(_explain(uri, error)) from None
            if deadline is None:
                deadline = time.monotonic() + patience
                log.warning(f"MLflow at {shown} {trouble}. Retrying for {patience:g} s.")
            elif time.monotonic() > deadline:
                raise CadsearchError(
                    f"MLflow at {shown} still {trouble} after {patience:g} s. What it had "
                    "recorded is safe: when it is back, run the same command."
                ) from None
            time.sleep(1)
        else:
            if deadline is not None:
                log.info(f"MLflow at {shown} is back.")
            return result


def try_once(uri: str, work: Callable[[], object]) -> None:
    """Tidy up briefly, and give up in silence, since the store may be what failed."""
    with suppress(CadsearchError), short_timeout(3):
        with_retries(uri, work, patience=0)


def _is_of_s3(error: Exception) -> bool:
    source = error.name if isinstance(error, ModuleNotFoundError) else type(error).__module__
    return str(source).startswith("boto")


def _chosen_patience() -> int:
    seconds = os.environ.get(PATIENCE, "").strip() or _USUAL_PATIENCE
    if not re.fullmatch(r"[0-9]{1,6}", seconds):
        raise InputError(f"{PATIENCE} must be whole seconds, below a million; got {seconds!r}.")
    return int(seconds)


def _transient_trouble(error: Exception) -> str | None:
    """What is wrong, if waiting may mend it."""
    if _PERMANENT.search(str(error)):
        return None
    if _SERVER_ERROR.search(str(error)):
        return "answers with a server error (its log says why)"
    if _BUSY.search(f"{getattr(error, 'error_code', '')} {error}"):
        return "is too busy to answer"
    # MLflow drops the status of an answer in JSON. Its own errors have a code, and a proxy's none.
    if isinstance(error, RestException) and "error_code" not in error.json:
        return f"is behind a proxy that says {textwrap.shorten(str(error.json), 200)}"
    is_unreachable = isinstance(error, requests.ConnectionError | requests.Timeout)
    return "does not answer" if is_unreachable or _TRANSIENT.search(str(error)) else None


def _explain(uri: str, error: Exception) -> str:
    shown = without_credentials(uri)
    schema = re.search(r"out-of-date database schema \(found version (\w+)", str(error))
    if schema and not internals.is_known_schema(schema[1]):  # MLflow's advice would be backwards
        return (
            f"A later MLflow than this one has upgraded the store at {shown}, which cannot be "
            "undone. Open it with that MLflow, and a release of cadsearch that supports it."
        )
    for symptom, explanation in _EXPLANATIONS.items():
        if re.search(symptom, f"{getattr(error, 'error_code', '')} {error}"):
            return explanation.format(store=shown)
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
