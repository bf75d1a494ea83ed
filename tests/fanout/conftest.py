import dlt
import pytest

from tests.support import postgres


@pytest.fixture
def duck(machine):
    return dlt.destinations.duckdb(str(machine.root / "warehouse.duckdb"))


@pytest.fixture
def postgres_url(postgres_server):
    with postgres.database(postgres_server) as url:
        yield url


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def warehouse(request):
    if request.param == "duckdb":
        return request.getfixturevalue("duck")
    return dlt.destinations.postgres(request.getfixturevalue("postgres_url"))
