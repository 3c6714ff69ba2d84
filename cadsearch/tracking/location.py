"""Where the store is: from the options to a URI that MLflow can open."""

import logging
import os
import re

from cadsearch.errors import InputError, require_extra
from cadsearch.spec.names import without_credentials
from cadsearch.spec.options import StoreOptions
from cadsearch.tracking.local_store import database_of, sqlite_uri

log = logging.getLogger(__name__)


def tracking_uri(options: StoreOptions) -> str:
    """May hold a password."""
    uri = options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return sqlite_uri(options.workspace.resolve() / "mlflow.db")
    if not options.tracking_uri and "workspace" in options.model_fields_set:
        log.warning("MLFLOW_TRACKING_URI is set, and names the store instead of --workspace.")
    scheme, separator, rest = uri.partition("://")
    if not separator or scheme == "file":
        raise InputError(
            "The tracking URI must name a server or a database, such as http://HOST:5000 or "
            f"sqlite:///mlflow.db; got {without_credentials(uri).rpartition('@')[2]!r}. "
            "For a folder, use --workspace."
        )
    if database := database_of(uri):
        return sqlite_uri(database)
    if re.search(r"[/?#\[\]]", rest.rpartition("@")[0]):  # half the password would be the host
        raise InputError(
            "The credentials in the tracking URI hold one of / ? # [ ]. Percent-encode it, or "
            "use MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
        )
    if scheme in ("postgresql", "postgresql+psycopg2"):
        require_extra("postgres", "A PostgreSQL store")
        return f"postgresql+psycopg2://{rest}"  # SQLAlchemy would choose another driver
    return uri
