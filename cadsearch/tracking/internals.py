"""Every use of MLflow's private parts, for what its client cannot do.

Each is imported where it is used, so that a rename there cannot stop a stored model from loading.
"""

import glob
import math
import sqlite3
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any

import sqlalchemy
from mlflow.entities import Experiment, Metric, Param, Run, RunData, RunInfo, RunTag

from cadsearch.environment import replaced

COLUMNS_WITH_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)

_TABLES_OF_A_RUN = ("runs", "params", "tags", "metrics", "latest_metrics")
_ROWS_AT_ONCE = 500


def is_database(uri: str) -> bool:
    from mlflow.store.db.db_types import DATABASE_ENGINES

    return uri.startswith(tuple(DATABASE_ENGINES))


def is_outdated(database: sqlite3.Connection) -> bool:
    """Whether an earlier MLflow made the tables."""
    found = database.execute("SELECT name FROM sqlite_master WHERE name = 'alembic_version'")
    if not found.fetchall():
        return False
    [(revision,)] = database.execute("SELECT version_num FROM alembic_version").fetchall()
    from mlflow.store.db.utils import _get_latest_schema_revision

    return is_known_schema(revision) and revision != _get_latest_schema_revision()


def is_known_schema(revision: str) -> bool:
    from mlflow.store import db_migrations

    return any(Path(db_migrations.__file__).parent.glob(f"versions/{glob.escape(revision)}_*.py"))


def migrate(database: sqlite3.Connection) -> None:
    """Run MLflow's migrations on a copy in memory, which then replaces the tables in one commit."""
    from mlflow.store.db.utils import _initialize_tables, _upgrade_db

    with closing(sqlite3.connect(":memory:")) as memory:
        database.backup(memory)
        engine = sqlalchemy.create_engine(
            "sqlite://", creator=lambda: memory, poolclass=sqlalchemy.StaticPool
        )
        if memory.execute("SELECT name FROM sqlite_master").fetchall():
            _upgrade_db(engine)
        else:
            _initialize_tables(engine)
        memory.backup(database)


def server_app() -> Any:
    """The ASGI application that ``mlflow server`` runs."""
    from mlflow.server.fastapi_app import app

    return app


def create_default_experiment(uri: str, artifact_root: str) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    try:
        SqlAlchemyStore(uri, artifact_root)
    finally:
        close_connections(uri)


def close_connections(uri: str) -> None:
    """Close the connections that MLflow pools, so that it never uses a replaced database file.

    It also remembers each run's folder, and would write a copied workspace's files to the original.
    """
    from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore as RegistryDatabase
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

    _artifact_repos_cache.clear()
    for kind in (SqlAlchemyStore, RegistryDatabase):
        if engine := kind._engine_map.get(uri):
            engine.dispose()


class Batch:
    """Writes to the runs of a SQLite store, which are made as with a client and committed at once.

    MLflow has no call that writes several runs, and each of its own takes longer than a quick fit.
    """

    def __init__(self, database: Path, experiment: Experiment) -> None:
        self._database = database
        self._experiment = experiment
        self._rows: dict[str, list[dict[str, Any]]] = {table: [] for table in _TABLES_OF_A_RUN}
        self._ends: list[tuple[str, int, str]] = []

    def create_run(
        self, experiment_id: str, start_time: int, tags: Mapping[str, str], run_name: str
    ) -> Run:
        from mlflow.utils.uri import append_to_uri_path

        run_id = uuid.uuid4().hex
        info = RunInfo(run_id, experiment_id, "unknown", "RUNNING", start_time, None, "active")
        location = self._experiment.artifact_location
        self._rows["runs"].append(
            {
                "run_uuid": run_id,
                "name": run_name,
                "experiment_id": experiment_id,
                "user_id": info.user_id,
                "status": info.status,
                "start_time": start_time,
                "lifecycle_stage": info.lifecycle_stage,
                "artifact_uri": append_to_uri_path(location, run_id, "artifacts"),
                "source_type": "UNKNOWN",
                **dict.fromkeys(("source_name", "source_version", "entry_point_name"), ""),
            }
        )
        named = {**tags, "mlflow.runName": run_name}
        self.log_batch(run_id, tags=[RunTag(*each) for each in named.items()])
        return Run(info, RunData())

    def log_batch(
        self,
        run_id: str,
        metrics: Sequence[Metric] = (),
        params: Sequence[Param] = (),
        tags: Sequence[RunTag] = (),
    ) -> None:
        """Each metric's latest point must come last."""
        for table, entries in (("params", params), ("tags", tags)):
            self._rows[table] += [
                {"run_uuid": run_id, "key": x.key, "value": x.value} for x in entries
            ]
        points = [_metric_row(run_id, metric) for metric in metrics]
        self._rows["metrics"] += points
        self._rows["latest_metrics"] += points

    def set_terminated(self, run_id: str, status: str, end_time: int) -> None:
        self._ends.append((status, end_time, run_id))

    def commit(self) -> None:
        with closing(sqlite3.connect(self._database, timeout=30)) as connection, connection:
            connection.execute("PRAGMA foreign_keys = ON")
            for table, rows in self._rows.items():
                # Many to a statement, since after each this thread waits for the interpreter.
                for first in range(0, len(rows), _ROWS_AT_ONCE):
                    _insert(connection, table, rows[first : first + _ROWS_AT_ONCE])
            connection.executemany(
                "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?", self._ends
            )


def _metric_row(run_id: str, metric: Metric) -> dict[str, Any]:
    is_nan = math.isnan(metric.value)
    return {
        "run_uuid": run_id,
        "key": metric.key,
        "value": 0 if is_nan else min(max(metric.value, -sys.float_info.max), sys.float_info.max),
        "timestamp": metric.timestamp,
        "step": metric.step,
        "is_nan": is_nan,
    }


def _insert(connection: sqlite3.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    columns = ", ".join(rows[0])
    marks = f"({', '.join('?' for _ in rows[0])})"
    connection.execute(
        f"INSERT OR REPLACE INTO {table} ({columns}) VALUES {', '.join([marks] * len(rows))}",
        [value for row in rows for value in row.values()],
    )


def trusting_requirements() -> AbstractContextManager[None]:
    """Skip MLflow's check of a model's versions, which lists every file of every package."""
    from mlflow.utils import environment as model_environments

    return replaced(model_environments, "warn_dependency_requirement_mismatches", lambda _: None)


def download(artifacts: str, path: str, folder: str, tracking_uri: str) -> str:
    """Download from that store. The public function would look at the caller's own MLflow."""
    repository = _repository(artifacts, tracking_uri)
    return repository.download_artifacts(path, folder)


def delete_artifacts(artifacts: str, path: str, tracking_uri: str) -> None:
    _repository(artifacts, tracking_uri).delete_artifacts(path or None)


def _repository(artifacts: str, tracking_uri: str) -> Any:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(artifacts, tracking_uri=tracking_uri)


def move_artifact_root(connection: sqlite3.Connection, root_tag: str, root: str) -> bool:
    """Rewrite every stored path under another root. Returns whether there was any."""
    old_roots = connection.execute(
        "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?", (root_tag, root)
    ).fetchall()
    for (old_root,) in old_roots:
        for table, column in COLUMNS_WITH_PATHS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": f"{old_root}/", "new": f"{root}/"},
            )
    if old_roots:
        connection.execute("UPDATE experiment_tags SET value = ? WHERE key = ?", (root, root_tag))
    return bool(old_roots)
