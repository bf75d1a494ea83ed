import pytest

from tests.dbt.support import Catalog
from tests.notion.conftest import _less_overhead  # noqa: F401


@pytest.fixture
def whole(machine, notion):
    return Catalog(machine, notion)


@pytest.fixture
def catalog(whole):
    """Without the 150 columns of `wide`, which take most of a run's time."""
    with whole.editing() as nodes:
        del nodes["model.shop.wide"]
    return whole
