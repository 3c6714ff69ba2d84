"""Where a store's private folder is. Finding that out opens no store, and loads no MLflow."""

import os
from pathlib import Path

from cadsearch.spec.options import StoreOptions


def workspace_of(options: StoreOptions) -> Path:
    """The folder that holds the private folder: that of a SQLite store, or else ``workspace``."""
    uri = options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI", "")
    database = database_of(uri)
    return database.parent if database else options.workspace.resolve()


def database_of(uri: str) -> Path | None:
    if not uri.startswith("sqlite:"):
        return None
    import sqlalchemy  # slow to load

    return Path(sqlalchemy.make_url(uri).database or "").resolve()
