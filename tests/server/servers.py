"""Real PostgreSQL, and the team's server started as its administrator would start it."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import requests

from tests.faults.clinic import BIN, REPOSITORY, Recorded
from tests.faults.processes import Job
from tests.running import free_port

START = REPOSITORY / "tracking" / "start"

# With the characters that URIs, shells and ini files trip over.
DATABASE_PASSWORD = "dbsecret %s@/#$HOME'"
PASSWORDS = {name: f"{name}secret @:/#%41" for name in ("admin", "first", "second")}


class Postgres:
    def __init__(self, folder):
        debians = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        self.programs = debians[-1] if debians else Path(shutil.which("initdb")).parent
        self.folder, self.port = folder, free_port()
        self.environment = {
            "PGHOST": "127.0.0.1",
            "PGPORT": str(self.port),
            "PGUSER": "mlflow",
            "PGPASSWORD": DATABASE_PASSWORD,
        }
        self._owner = {"cwd": folder}
        if os.geteuid() == 0:  # as which PostgreSQL refuses to run
            self._owner["user"] = "nobody"
            shutil.chown(folder, "nobody")
        (folder / "password").write_text(DATABASE_PASSWORD)
        (folder / "password").chmod(0o644)
        flags = ["--username=mlflow", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        self.run("initdb", "data", "--encoding=UTF8", *flags, **self._owner)

    def run(self, program, *words, **options):
        command, environment = [self.programs / program, *words], os.environ | self.environment
        done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self):
        settings = "--options=-c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self.run("pg_ctl", "start", "--pgdata=data", "--log=log", settings, **self._owner)

    def stop(self):
        self.run("pg_ctl", "stop", "--pgdata=data", **self._owner)


class Server:
    def __init__(self, postgres, database, artifacts):
        self.database, self.artifacts, self.port = database, artifacts, free_port()
        self.postgres, self.url, self.job = postgres, f"http://127.0.0.1:{self.port}", None

    @property
    def environment(self):
        return self.postgres.environment | {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "PGDATABASE": self.database,
            "MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORDS["admin"],
            "TRACKING_PORT": str(self.port),
            "TRACKING_URLS": "https://mlflow.example.org",
        }

    def launch(self, **changes):
        environment = os.environ | self.environment | changes
        self.job = Job([START, self.artifacts], cwd=self.artifacts.parent, env=environment)
        return self.job

    def start(self):
        self.launch().runs_until(self._is_healthy)

    def kill(self):
        if self.job:
            self.job.kill_all()

    def add_user(self, name):
        account = {"username": name, "password": PASSWORDS[name]}
        self.post("users/create", account, auth=("admin", PASSWORDS["admin"])).raise_for_status()

    def post(self, endpoint, body, **options):
        address = f"{self.url}/api/2.0/mlflow/{endpoint}"
        return requests.post(address, json=body, timeout=120, **options)

    def uri_of(self, name):
        return self.url.replace("://", f"://{name}:{quote(PASSWORDS[name], safe='')}@")

    def login(self, name):
        return {
            "MLFLOW_TRACKING_URI": self.url,
            "MLFLOW_TRACKING_USERNAME": name,
            "MLFLOW_TRACKING_PASSWORD": PASSWORDS[name],
        }

    @property
    def store(self):
        return Recorded(self.uri_of("admin"))

    def _is_healthy(self):
        with suppress(requests.RequestException):
            return requests.get(f"{self.url}/health", timeout=5).ok
        return False
