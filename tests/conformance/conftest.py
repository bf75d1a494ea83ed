import gc
from functools import cache

import httpx
import pytest

_certificates = cache(httpx.create_ssl_context)


@pytest.fixture(autouse=True)
def _cheap_runs(monkeypatch):
    """Half of a run would go on loading certificates and on collecting garbage."""
    monkeypatch.setattr("httpx._transports.default.create_ssl_context", _certificates)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    gc.disable()
    yield
    gc.enable()
