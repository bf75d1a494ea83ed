"""drt-core in its best configuration: a cursor, and its idempotency ledger in PostgreSQL."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg
from sqlalchemy import make_url

from benchmarks.peers.job import Contender, Job, Stage
from benchmarks.peers.rows import Row
from tests.support import postgres

VERSION = "1.2.1"  # the launcher reaches into this release's modules
LAUNCHER = Path(__file__).with_name("drt_launcher.py")

NOTION_PROPERTIES = """{
  "id": {"title": [{"text": {"content": {{ row.id | tojson }} }}]},
  "name": {"rich_text": [{"text": {"content": {{ row.name | tojson }} }}]},
  "due": {"date": {"start": {{ row.due | tojson }} }},
  "updated": {"number": {{ row.updated }} }
}"""


@contextmanager
def installed() -> Iterator[Contender]:
    """drt in an environment of its own, with a database server."""
    if reason := postgres.lacking():
        raise SystemExit(f"drt's ledger is in PostgreSQL: {reason}. Or pass --without-drt.")
    with TemporaryDirectory() as folder, postgres.server() as server:
        subprocess.run(["uv", "venv", "-q", "--python", sys.executable, folder], check=True)
        install = ["uv", "pip", "install", "-q", "--python", folder]
        subprocess.run([*install, f"drt-core[postgres]=={VERSION}"], check=True, cwd=folder)
        yield Contender("drt", partial(_deploy, Path(folder, "bin", "python"), server))


@contextmanager
def _deploy(python: Path, server: str, job: Job, folder: Path) -> Iterator[Stage]:
    with postgres.database(server) as url:
        state = {"backend": "warehouse", "connection_profile": "default", "idempotency": True}
        _write(folder / "drt_project.yml", {"name": "compare", "state": state})
        _write(folder / ".drt" / "profiles.yml", {"default": _profile(url)})
        _write(folder / "syncs" / "items.yml", _sync(job))
        postgres.execute(url, "CREATE TABLE items (id text, name text, due text, updated int)")

        def stage(rows: list[Row]) -> list[str]:
            with psycopg.connect(url) as connection:
                connection.execute("TRUNCATE items")
                insert = "INSERT INTO items VALUES (%(id)s, %(name)s, %(due)s, %(updated)s)"
                connection.cursor().executemany(insert, rows)
            return [str(python), "-I", str(LAUNCHER), job.address["base_url"], str(job.scale)]

        yield stage


def _sync(job: Job) -> dict[str, Any]:
    in_batches = job.service == "airtable" and not job.expects_bad_rows
    return {
        "name": "items",
        "model": "SELECT * FROM items ORDER BY updated",
        "destination": {"type": job.service, **_destination(job)},
        "sync": {
            "mode": "incremental",
            "cursor_field": "updated",
            "idempotency_key": "{{ row.id }}:{{ row.updated }}",
            "batch_size": 100 if in_batches else 1,  # the ledger is written after each batch
            "on_error": "skip",
            "dlq": {"enabled": True},
            "rate_limit": {"requests_per_second": job.pace},
            # Seven attempts outlast Airtable's lockout.
            "retry": {"max_attempts": 7, "initial_backoff": 1 / job.scale},
        },
    }


def _destination(job: Job) -> dict[str, Any]:
    address = job.address
    if job.service == "notion":
        return {
            "database_id": address["data_source"],  # the launcher renames it
            "auth": {"type": "bearer", "token": address["token"]},
            "properties_template": NOTION_PROPERTIES,
        }
    if job.service == "airtable":
        return {
            "access_token": address["token"],
            "base_id": address["base"],
            "table_name": "items",
            "primary_key": "id",
        }
    return {"webhook_url": address["webhook_url"], "message_template": "{{ row.name }}"}


def _profile(url: str) -> dict[str, Any]:
    parts = make_url(url).translate_connect_args(username="user", database="dbname")
    return {"type": "postgres", **parts}


def _write(path: Path, settings: dict[str, Any]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(settings))  # JSON is YAML
