import pytest

from tests.notion.support import Site


@pytest.fixture
def site(machine, notion, monkeypatch):
    # These tests ask what is retried. The core's ask how long it waits.
    monkeypatch.setattr("dlt_sinks.delivery.pacing._FIRST_DELAY", 0.005)
    return Site(machine, notion)
