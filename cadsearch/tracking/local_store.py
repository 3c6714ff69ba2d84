"""A SQLite store on this machine: creating it safely, and following it when its folder moves."""

import logging
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy
from filelock import FileLock
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as RegistryDatabase
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

log = logging.getLogger(__name__)

ARTIFACT_FOLDER = "mlartifacts"
ROOT_TAG = "cadsearch.artifact_root"

_COLUMNS_WITH_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def sqlite_uri(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def database_of(uri: str) -> Path | None:
    if not uri.startswith("sqlite:"):
        return None
    return Path(sqlalchemy.make_url(uri).database or "").resolve()


def artifact_root(database: Path) -> str:
    return (database.parent / ARTIFACT_FOLDER).as_uri()


def private_folder(database: Path) -> Path:
    folder = database.parent / ".cadsearch"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def create_database(database: Path) -> None:
    """A kill, or a second process, during MLflow's own creation would leave it unopenable."""
    folder = private_folder(database)
    draft = folder / "draft" / database.name
    with FileLock(folder / "store.lock"):
        if not database.exists():
            shutil.rmtree(draft.parent, ignore_errors=True)  # an earlier, interrupted attempt
            uri = sqlite_uri(draft)
            try:
                SqlAlchemyStore(uri, artifact_root(database))
            finally:
                close_connections(uri)
            draft.rename(database)
            draft.parent.rmdir()


def close_connections(uri: str) -> None:
    """MLflow pools them for good, and would go on using a database file that has been replaced."""
    for kind in (SqlAlchemyStore, RegistryDatabase):
        if engine := kind._engine_map.get(uri):
            engine.dispose()


def follow_move(database: Path) -> None:
    """MLflow stores absolute paths, so a moved or copied workspace would write to the old place."""
    root = artifact_root(database)
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        old_roots = connection.execute(
            "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?",
            (ROOT_TAG, root),
        ).fetchall()
        for (old_root,) in old_roots:
            paths = {"old": f"{old_root}/", "new": f"{root}/"}
            for table, column in _COLUMNS_WITH_PATHS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    paths,
                )
        if old_roots:
            connection.execute(
                "UPDATE experiment_tags SET value = ? WHERE key = ?", (root, ROOT_TAG)
            )
            folder = database.parent / ARTIFACT_FOLDER
            log.info(f"This workspace has moved. Its artifacts are now looked for in {folder}.")
