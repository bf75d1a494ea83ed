"""Fixtures for a ledger of either kind."""

import pytest

from tests.support import postgres
from tests.support.data import unavailable


@pytest.fixture(scope="session")
def postgres_server():
    if reason := postgres.lacking():
        unavailable(reason)
    with postgres.server() as url:
        yield url


@pytest.fixture
def shared_ledger(postgres_server):
    with postgres.database(postgres_server) as url:
        yield url


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def ledger(request, tmp_path):
    """It is not on the machine's disk, so it outlives `machine.wipe()`."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/kept/ledger.db"
    return request.getfixturevalue("shared_ledger")


def cut_off(url):
    """End every session with this database, as a restart of its server would."""
    postgres.execute(
        url,
        "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'dlt-sinks'",
    )
