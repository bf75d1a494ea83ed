"""Workers that share a topic."""

import os
import signal
from itertools import count
from unittest.mock import patch

import pytest

from dlt_sinks import Partition
from dlt_sinks._ledger.receipts import ReceiptLog
from dlt_sinks.dask import run_partitions
from tests.support import cluster
from tests.support.cluster import Sync
from tests.support.plugins import numbered

ROWS = numbered(*range(400))


@pytest.fixture
def client(machine):
    """A cluster of the test's own, since a killed worker may not come back."""
    with cluster.running(workers=2) as client:
        cluster.share_disk(client)
        yield client


def function(feed, ledger, *hints):
    # With one attempt, a producer that was fenced fails its run.
    options = feed.options | {"ledger": ledger, "batch_size": 10, "max_attempts": 1}
    return Sync("kafka", options, {"items": ROWS}, *hints)


def ids(feed):
    return sorted(row["id"] for row in feed.rows())


def test_a_worker_sends_the_keys_that_it_owns(feed):
    keys = [*map(str, range(20)), "é", "a/b", "😀"]
    feed.sync(numbered(*keys), partition=(1, 3))
    assert ids(feed) == sorted(filter(Partition(1, 3).owns, keys))


@pytest.mark.slow
def test_workers_do_not_fence_each_other(client, feed, shared_ledger):
    feed.create()
    assert run_partitions(client, function(feed, shared_ledger), 2).created == 400
    assert run_partitions(client, function(feed, shared_ledger), 3).unchanged == 400
    assert ids(feed) == list(range(400))
    assert len(feed.messages("read_uncommitted")) == 400


@pytest.mark.slow
@pytest.mark.parametrize("hints", [("merge", "id"), ("append", None)])
def test_a_killed_worker_doubles_nothing(client, feed, shared_ledger, hints, tmp_path):
    def dying(partition):
        def arrive(log, receipt):
            if next(batches) == 3 and not died.exists():  # committed, and not yet in the ledger
                died.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            record(log, receipt)

        record, batches = ReceiptLog.arrive, count(1)
        with patch.object(ReceiptLog, "arrive", arrive):
            sync(partition)

    died, sync = tmp_path / "died", function(feed, shared_ledger, *hints)
    sync.options["max_attempts"] = 3  # the topic is yet to be made
    run_partitions(client, dying, 2)
    assert died.exists()
    assert ids(feed) == list(range(400))
