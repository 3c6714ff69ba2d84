"""Opening an MLflow store, which leaves the caller's own MLflow state alone."""

import logging
import os
import re
import shlex
import shutil
import sqlite3
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import mlflow
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException

from cadsearch.environment import environment, silenced
from cadsearch.errors import CadsearchError, InputError, require_extra
from cadsearch.private_folder import private_folder
from cadsearch.spec.names import without_credentials
from cadsearch.spec.options import StoreOptions
from cadsearch.spec.specification import short_hash
from cadsearch.tracking import SETTINGS, internals
from cadsearch.tracking.outages import short_timeout, with_retries
from cadsearch.workspace import database_of, workspace_of

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")
Writer = MlflowClient | internals.Batch

ARTIFACT_ROOT = "MLFLOW_DEFAULT_ARTIFACT_ROOT"

_FIRST_CONTACT_SECONDS = 5
_CHATTY_LOGGERS = ("mlflow", "alembic", "sqlalchemy", "urllib3")

ARTIFACT_FOLDER = "mlartifacts"
ROOT_TAG = "cadsearch.artifact_root"

# Kept as Python keeps bytecode and numba its kernels: inside the installation, if that is writable.
_EMPTY_TABLES = Path(__file__).parent / "__pycache__" / f"mlflow-{mlflow.__version__}.empty"


@dataclass(frozen=True, repr=False)
class Store:
    """An open MLflow store.

    Attributes:
        uri: It may hold a password, so only ``shown_uri`` is for people.
        database: The SQLite file, if the store is one.
        workspace: The folder that holds the private folder, and that file.
    """

    uri: str
    client: MlflowClient
    database: Path | None
    workspace: Path

    @property
    def shown_uri(self) -> str:
        return without_credentials(self.uri)

    def lock(self, subject: str) -> FileLock:
        """A lock between this host's processes. The system releases it if its holder is killed."""
        if self.database:
            return FileLock(private_folder(self.workspace) / f"{short_hash(subject)}.lock")
        name = f"cadsearch-{short_hash([self.shown_uri.rstrip('/'), subject])}.lock"
        return FileLock(Path(tempfile.gettempdir(), name), mode=0o666)

    def experiment_for(self, data_name: str) -> str:
        """The id of the cohort's experiment, which is created if there is none."""
        experiment = self.client.get_experiment_by_name(data_name)
        if experiment is None:
            self._create_experiment(data_name)
            experiment = self.client.get_experiment_by_name(data_name)
            assert experiment
        if experiment.lifecycle_stage == "deleted":
            raise InputError(
                f"The experiment {data_name!r} was deleted in MLflow, which still keeps its name. "
                "Bring it back, with its runs:\n  MLFLOW_DISABLE_TELEMETRY=true "
                f"MLFLOW_TRACKING_URI={shlex.quote(self.shown_uri)} "
                f"mlflow experiments restore -x {experiment.experiment_id}"
            )
        return experiment.experiment_id

    def _create_experiment(self, name: str) -> None:
        tags = {"mlflow.experimentKind": "custom_model_development"}
        if self.database:
            tags[ROOT_TAG] = artifact_root(self.database)
        root = tags.get(ROOT_TAG) or self._shared_root()
        location = f"{root}/{short_hash(name)}" if root else None
        with ignoring("RESOURCE_ALREADY_EXISTS"):
            self.client.create_experiment(name, location, tags)

    def _shared_root(self) -> str | None:
        """Where a database's files go. A server knows that, and MLflow alone would use ./mlruns."""
        if not internals.is_database(self.uri):
            return None
        root = os.environ.get(ARTIFACT_ROOT, "").rstrip("/")
        if "://" not in root and not (Path(root).is_absolute() and Path(root).is_dir()):
            raise InputError(
                "A database holds no files, so models need a place that all of its users can "
                f"reach. Set {ARTIFACT_ROOT} to s3://BUCKET/PREFIX, or to the whole path of a "
                "shared folder that exists. Or use an MLflow server."
            )
        return root

    def require_writable(self, run_id: str, command: str) -> None:
        """Upload a sweep's first file, so that no trial runs whose model could not be stored."""

        def upload() -> None:
            place = self.client.get_run(run_id).info.artifact_uri
            # On a host that lacks the folder, MLflow would make it where nobody else can see it.
            if not self.database and place.startswith("/"):
                root = Path(place).parents[2]
                if not root.is_dir():
                    raise InputError(
                        f"This experiment's files go to {root}, which this host lacks."
                    )
            self.client.log_text(run_id, f"{command}\n", "command.txt")

        with_retries(self.uri, upload)

    def runs(
        self, tags: Mapping[str, str], experiment: str | None = None, *, deleted_too: bool = False
    ) -> list[Run]:
        """The runs that have these tags, oldest first.

        The values go into a filter, so they must be ours, and never a user's text.
        """
        view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
        experiments = [experiment] if experiment else self._experiments(view)
        wanted = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
        order = ["attributes.start_time ASC"]
        return every_page(
            partial(self.client.search_runs, experiments, wanted, view, order_by=order)
        )

    def write_each(
        self, experiment: str, write: Callable[[Writer, Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Write each item to the experiment's runs. A SQLite store takes all in one transaction."""
        if not self.database:
            return [with_retries(self.uri, partial(write, self.client, item)) for item in items]
        found = with_retries(self.uri, lambda: self.client.get_experiment(experiment))
        batch = internals.Batch(self.database, found)
        results = [write(batch, item) for item in items]
        with_retries(self.uri, batch.commit)
        return results

    @contextmanager
    def downloaded(self, artifacts: str, path: str, if_missing: str) -> Iterator[Path]:
        """Download an artifact to a temporary folder, and yield its path.

        ``if_missing`` is the error's message when the store has no such file.
        """
        with tempfile.TemporaryDirectory() as scratch:
            try:
                local = internals.download(artifacts, path, scratch, self.uri)
            except MlflowException as error:
                if error.error_code == "RESOURCE_DOES_NOT_EXIST" or "404 Client" in str(error):
                    raise CadsearchError(if_missing) from None
                raise
            yield Path(local)

    def upload(self, run_id: str, folder: Path, under: str) -> None:
        with_retries(self.uri, lambda: self.client.log_artifacts(run_id, str(folder), under))

    def _experiments(self, view: int) -> list[str]:
        found = every_page(partial(self.client.search_experiments, view))
        return [experiment.experiment_id for experiment in found]


@contextmanager
def open_store(options: StoreOptions, *, create: bool = False) -> Iterator[Store]:
    """Open the store that the options name. A SQLite one must exist, unless ``create`` is set."""
    uri = tracking_uri(options)
    database = database_of(uri)
    if database and create and "working_dir_files" in database.parts:
        raise InputError(
            "This folder is Ray's copy of a job's --working-dir, which Ray deletes. Keep the "
            "sweep elsewhere, with --tracking-uri or an absolute --workspace."
        )
    if database and not (create or database.exists()):
        raise InputError(
            f"There is no store at {database}. Run a sweep first, or name the store with "
            "--workspace or --tracking-uri."
        )
    with environment(SETTINGS), silenced(*_CHATTY_LOGGERS):
        try:
            client = with_retries(uri, lambda: _connect(uri, database), _FIRST_CONTACT_SECONDS)
            yield Store(uri, client, database, workspace_of(options))
        finally:
            internals.close_connections(uri)


def _connect(uri: str, database: Path | None) -> MlflowClient:
    if database:
        if not database.exists():
            create_database(database)
        with closing(sqlite3.connect(database, timeout=30)) as stored:
            _upgrade(database, stored)
            _follow_move(database, stored)
    elif internals.is_database(uri):
        _try_database(uri)
    client = MlflowClient(tracking_uri=uri, registry_uri=uri)
    with short_timeout(10):
        client.search_experiments(max_results=1)
    return client


def _try_database(uri: str) -> None:
    """Connect once, since MLflow would retry even a wrong password, in silence, for minutes."""
    try:
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
    except (ImportError, ValueError) as error:
        cause = f"install {error.name}" if isinstance(error, ImportError) else "check its port"
        raise InputError(f"Cannot open {without_credentials(uri)}: {cause}.") from None


class UsesStore(Protocol):
    """An object with a store, whose methods can be ``retried``."""

    @property
    def store(self) -> Store: ...


Owner = TypeVar("Owner", bound=UsesStore)
Rest = ParamSpec("Rest")


def retried(
    method: Callable[Concatenate[Owner, Rest], Result],
) -> Callable[Concatenate[Owner, Rest], Result]:
    """Mark a method as safe to repeat, and repeat it while the store is unavailable."""

    @wraps(method)
    def repeated(self: Owner, /, *args: Rest.args, **kwargs: Rest.kwargs) -> Result:
        return with_retries(self.store.uri, lambda: method(self, *args, **kwargs))

    return repeated


@contextmanager
def ignoring(*error_codes: str) -> Iterator[None]:
    """Suppress MLflow's errors that have one of these codes."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in error_codes:
            raise


def every_page(search: Callable[..., Any]) -> list[Any]:
    """All the results of one of MLflow's searches."""
    page = search()
    found = list(page)
    while page.token:
        page = search(page_token=page.token)
        found += page
    return found


def tracking_uri(options: StoreOptions) -> str:
    """The store's URI, from the options or the environment. It may hold a password."""
    uri = options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return sqlite_uri(options.workspace.resolve() / "mlflow.db")
    if not options.tracking_uri and "workspace" in options.model_fields_set:
        log.warning("MLFLOW_TRACKING_URI is set, and names the store instead of --workspace.")
    scheme, separator, rest = uri.partition("://")
    if scheme.startswith("databricks"):
        raise InputError("Databricks is not supported. Name an MLflow server or a database.")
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


def sqlite_uri(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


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


def _upgrade(database: Path, stored: sqlite3.Connection) -> None:
    """Bring the tables of an earlier MLflow up to date. A kill leaves them as they were."""
    if internals.is_outdated(stored):
        with FileLock(private_folder(database.parent) / "store.lock"):
            if internals.is_outdated(stored):
                log.info(f"Upgrading {database} for MLflow {mlflow.__version__}.")
                internals.migrate(stored)


def _follow_move(database: Path, stored: sqlite3.Connection) -> None:
    """MLflow stores absolute paths, so a moved or copied workspace would write to the old place."""
    with stored:
        if internals.move_artifact_root(stored, ROOT_TAG, artifact_root(database)):
            folder = database.parent / ARTIFACT_FOLDER
            log.info(f"This workspace has moved. Its artifacts are now looked for in {folder}.")
