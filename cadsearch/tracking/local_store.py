"""A SQLite store on this machine: creating and upgrading it, and following its folder."""

import logging
import os
import shutil
import sqlite3
import uuid
from contextlib import closing, suppress
from pathlib import Path

import mlflow
import sqlalchemy
from filelock import FileLock

from cadsearch.private_folder import private_folder
from cadsearch.tracking import internals

log = logging.getLogger(__name__)

ARTIFACT_FOLDER = "mlartifacts"
ROOT_TAG = "cadsearch.artifact_root"

# Kept as Python keeps bytecode and numba its kernels: inside the installation, if that is writable.
_EMPTY_TABLES = Path(__file__).parent / "__pycache__" / f"mlflow-{mlflow.__version__}.empty"


def sqlite_uri(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def database_of(uri: str) -> Path | None:
    if not uri.startswith("sqlite:"):
        return None
    return Path(sqlalchemy.make_url(uri).database or "").resolve()


def artifact_root(database: Path) -> str:
    return (database.parent / ARTIFACT_FOLDER).as_uri()


def create_database(database: Path) -> None:
    """Create the database as a draft under a lock, and then move it into place.

    A kill, or a second process, during MLflow's own creation would leave it unopenable.
    """
    folder = private_folder(database.parent)
    draft = folder / "draft" / database.name
    with FileLock(folder / "store.lock"):
        if not database.exists():
            shutil.rmtree(draft.parent, ignore_errors=True)  # an earlier, interrupted attempt
            draft.parent.mkdir()
            _write_empty_tables(draft)
            internals.create_default_experiment(sqlite_uri(draft), artifact_root(database))
            draft.rename(database)
            draft.parent.rmdir()


def _write_empty_tables(database: Path) -> None:
    """Write MLflow's empty tables, from a cached copy if there is one.

    MLflow's migrations take longer than a small sweep's trials, and always end the same.
    """
    if os.access(_EMPTY_TABLES, os.R_OK):
        shutil.copyfile(_EMPTY_TABLES, database)
        return
    with closing(sqlite3.connect(database)) as empty:
        internals.migrate(empty)
    with suppress(OSError):
        _EMPTY_TABLES.parent.mkdir(exist_ok=True)
        with _EMPTY_TABLES.with_suffix(f".{uuid.uuid4().hex}").open("wb") as unfinished:
            unfinished.write(database.read_bytes())
            unfinished.flush()
            os.fsync(unfinished)
        Path(unfinished.name).replace(_EMPTY_TABLES)


def upgrade(database: Path) -> None:
    """Bring the tables of an earlier MLflow up to date. A kill leaves them as they were."""
    with closing(sqlite3.connect(database, timeout=30)) as stored:
        if not internals.is_outdated(stored):
            return
        with FileLock(private_folder(database.parent) / "store.lock"):
            if internals.is_outdated(stored):
                log.info(f"Upgrading {database} for MLflow {mlflow.__version__}.")
                internals.migrate(stored)


def follow_move(database: Path) -> None:
    """Update the stored artifact paths if the workspace has moved.

    MLflow stores absolute paths, so a moved or copied workspace would write to the old place.
    """
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        if internals.move_artifact_root(connection, ROOT_TAG, artifact_root(database)):
            folder = database.parent / ARTIFACT_FOLDER
            log.info(f"This workspace has moved. Its artifacts are now looked for in {folder}.")
