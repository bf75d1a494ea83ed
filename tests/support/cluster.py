"""A real Dask scheduler and worker processes on loopback, and a pipeline for them to run."""

import os
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dlt
from distributed import Client, LocalCluster, WorkerPlugin
from dlt.common.configuration.container import Container
from dlt.common.configuration.specs.pluggable_run_context import PluggableRunContext

from dlt_sinks import sink


@contextmanager
def running(workers, threads=1, **scheduler):
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0", **scheduler},
            memory_limit=None,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def share_disk(client):
    """Give the workers, also those yet to start, this process's folders."""
    client.register_plugin(_Disk(), name="disk")


class _Disk(WorkerPlugin):
    def __init__(self):
        self.folder = os.path.realpath(".")
        self.environment = {k: v for k, v in os.environ.items() if k.startswith("DLT_")}

    def setup(self, worker):
        move_to(self.folder, self.environment)


def move_to(folder, environment):
    os.environ.update(environment)
    os.chdir(folder)
    Container()[PluggableRunContext].reload(str(folder))


@dataclass
class Sync:
    """A pipeline function. `tables` has the rows of each table."""

    name: str
    options: dict[str, Any]
    tables: dict[str, Any]
    disposition: str = "merge"
    key: str | None = "id"

    def __call__(self, partition):
        destination = sink(self.name, **{"partition": partition, **self.options})
        resources = [dlt.resource(rows, name=name) for name, rows in self.tables.items()]
        pipeline = dlt.pipeline("sync", destination=destination)
        pipeline.run(resources, write_disposition=self.disposition, primary_key=self.key)
