"""The helpers of `dlt_sinks.fields` for `lookups` and for a change's markers."""

import pytest

from dlt_sinks import Change, ConfigError
from dlt_sinks.fields import hash_cell_for, lookup_field

IDS = {"Due Date": "fld1", "fld1": "fld2", "Owner": "fld3", "owner": "fld4"}


def test_a_lookup_means_an_exact_name_then_a_similar_one_then_an_id():
    meant = {"owner": "owner", "due_date": "Due Date", "fld1": "fld1", "fld3": "Owner"}
    assert {name: lookup_field(name, IDS, "the table") for name in meant} == meant


@pytest.mark.parametrize("name", ["OWNER", "Due Dat"])
def test_a_lookup_with_several_fields_or_none_is_an_error(name):
    with pytest.raises(ConfigError, match=f"names '{name}', which the table lacks. Did you mean"):
        lookup_field(name, IDS, "the table")


def test_an_unfinished_write_stores_its_unfinished_hash():
    change = Change(
        op="create",
        key={},
        payload={},
        idempotency_key="1",
        delivery_id="d",
        remote_id=None,
        sync_key="t/s/k-1/0",
        sync_hash="whole",
        unfinished_hash="part",
    )
    assert hash_cell_for(change) == "whole;key=t/s/k-1/0"
    assert hash_cell_for(change, finished=False) == "part;key=t/s/k-1/0"
