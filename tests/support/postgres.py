"""A real PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from uuid import uuid4

import psycopg

from tests.support.programs import free_port, require


class Postgres:
    def __init__(self, *options, within=None):
        self._bin = Path(require("initdb")).resolve().parent
        self.folder = Path(tempfile.mkdtemp(prefix="harnest-postgres-", dir=within))
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        self.port = free_port()
        self._options = " ".join([f"-p {self.port} -h 127.0.0.1 -k {self.folder}", *options])

    def __enter__(self):
        self.run("initdb", "--no-sync", "--auth=trust", "--username=harnest", "--encoding=UTF8", "--locale=C.UTF-8")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(check=False)
        shutil.rmtree(self.folder)

    def start(self):
        self.run("pg_ctl", "start", "--wait", "--timeout=300", "-o", self._options, "-l", self.folder / "log")

    def stop(self, mode="immediate", check=True):
        self.run("pg_ctl", "stop", "--wait", "--timeout=300", "-m", mode, check=check)

    @property
    def pid(self):
        return int((self.folder / "data" / "postmaster.pid").read_text().split()[0])

    def url(self, name="postgres"):
        return f"postgresql://harnest@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test_{uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def run(self, program, *words, check=True):
        argv = [self._bin / program, *words, "-D", self.folder / "data"]
        subprocess.run(argv, user=self._user, cwd=self.folder, check=check, capture_output=True)
