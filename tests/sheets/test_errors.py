"""Logging in, and each thing that Google may refuse. After the advice, nothing is lost."""

import json
import time
from functools import cache

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from dlt.sources.credentials import GcpServiceAccountCredentials
from google.oauth2 import service_account

from dlt_sinks import ConfigError, Fatal, RowsRejected, check, sink
from dlt_sinks.testing import Refuse
from tests.sheets.support import has_part, items
from tests.support.machine import fails

slow = pytest.mark.slow


@cache
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


@pytest.fixture
def key(sheets):
    """A service account's key file, whose logins go to the emulator."""
    names = {"type": "service_account", "project_id": "demo", "client_email": sheets.account}
    return names | {"private_key": private_key(), "token_uri": f"{sheets.url}/token"}


def dlt_credentials(key):
    made = GcpServiceAccountCredentials()
    made.update(key)
    return made


@slow
@pytest.mark.parametrize("form", ["table", "JSON", "variables", "user", "object", "dlt", "adc"])
def test_credentials_may_be_spelt_as_for_dlt(site, key, form, monkeypatch, tmp_path):
    user = {"client_id": "id", "client_secret": "secret", "refresh_token": "1//refresh"}
    given = {
        "table": key,
        "JSON": json.dumps(key),
        "user": user | {"token_uri": key["token_uri"]},
        "object": service_account.Credentials.from_service_account_info(key),
        "dlt": dlt_credentials(key),
        "adc": "adc",
    }.get(form)
    (file := tmp_path / "key.json").write_text(json.dumps(key))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    for name, value in key.items() if form == "variables" else ():
        variable = f"DESTINATION__SHEETS__CREDENTIALS__{name.upper()}"
        monkeypatch.setenv(variable, value.replace("\n", "\\n"))
    site.sync(items(1), token=None, credentials=given)
    assert site.rows() == items(1)


@slow
def test_an_access_token_that_expires_during_a_run_is_renewed(site, sheets, key):
    site.just_before("insertDimension", lambda: setattr(sheets, "token", "ya29.next"))
    site.sync(items(1), token=None, credentials=key)
    assert site.rows() == items(1)


@slow
def test_a_wrong_login_says_what_to_set_and_shows_no_secret(site, key):
    for options, words in [
        ({"token": None}, "[destination.sheets.credentials]"),
        ({"credentials": key}, "either `credentials` or `token`"),
        ({"token": "ya29.old"}, "lasts an hour"),
        (
            {"token": None, "credentials": key | {"private_key": private_key()[:300]}},
            "whole private_key",
        ),
        (
            {"token": None, "credentials": key | {"client_email": "who@example.com"}},
            "account not found",
        ),
        ({"spreadsheet": "My sheet"}, "no id or link"),
        ({"spreadsheet": "1" * 44}, "there is no spreadsheet"),
        ({"tab": "gid=5"}, "no tab with gid=5"),
        ({"tab": "x" * 101}, "Set another `tab`"),
        ({"lookups": {"name": "Name"}}, "no links"),
    ]:
        with fails(words, error=Fatal) as failure:
            site.sync(items(1), **options)
        assert private_key()[100:140] not in str(failure.value)
    site.sync(
        items(1),
        spreadsheet=f"https://docs.google.com/spreadsheets/d/{site.spreadsheet}/edit#gid=0",
    )
    assert site.rows() == items(1)


@slow
@pytest.mark.parametrize(
    ("role", "words"), [(None, "not shared with"), ("viewer", "view-only for")]
)
def test_a_spreadsheet_that_is_not_shared_names_the_account(site, sheets, key, role, words):
    sheets.roles[site.spreadsheet] = role
    with fails(f"{words} {sheets.account}", "as Editor", error=Fatal):
        site.sync(items(1), "merge", token=None, credentials=key)
    sheets.roles[site.spreadsheet] = "editor"
    site.sync(items(2), "merge")
    assert site.rows() == items(1, 2)


def test_a_full_spreadsheet_keeps_the_rows_pending(site, sheets):
    site.sync(items(1))
    sheets.most_cells = 26_020
    with site.unchanged(), fails("the spreadsheet is full", "empty rows", error=Fatal):
        site.sync(items(2, 3, 4, 5), "merge")
    sheets.edit(site.spreadsheet, {"deleteSheet": {"sheetId": 0}})
    site.sync([], "merge")
    assert site.rows() == items(1, 2, 3, 4, 5)


@slow
def test_an_overlong_cell_holds_back_only_its_row(site):
    rows = [{"id": 1, "name": "🙂" * 25_000}, {"id": 2, "name": "🙂" * 25_000 + "!"}]
    with fails("'name'", "50,001 characters", error=RowsRejected):
        site.sync(rows)
    assert site.rows() == rows[:1]


@slow
@pytest.mark.parametrize("when", ["between runs", "during a run"])
def test_a_deleted_tab_stops_the_run(site, when):
    def delete():
        site.do("deleteSheet", sheetId=site.id)

    site.sync(items(1))
    delete() if when == "between runs" else site.just_before("insertDimension", delete)
    for _ in range(2):
        with fails("was deleted", "Version history", error=Fatal):
            site.sync(items(1, 2))
    site.existing()
    site.sync(items(1, 2))
    assert site.rows() == items(1, 2)


@slow
def test_a_column_that_is_deleted_during_a_run_is_made_again_by_the_next(site):
    site.sync(items(1))
    site.just_before("updateCells", lambda: site.delete("COLUMNS", 1))
    with fails("a column of 'items' was deleted", error=Fatal):
        site.sync(items(1, name="new"))
    site.sync(items(1, name="new"))
    assert site.rows() == items(1, name="new")


@slow
def test_two_columns_of_one_name_are_named(site):
    site.existing(["id", "name", "name"])
    with site.unchanged(), fails("cell B1 of 'items'", "C1", error=ConfigError):
        site.sync(items(1))


@slow
def test_a_refusal_that_keeps_coming_is_quoted(site, sheets):
    site.sync(items(1))
    refusal = Refuse(400, message="Invalid requests[20].insertDimension: Not in a pivot table.")
    sheets.fail(refusal, has_part("insertDimension"), times=None)
    with fails("Not in a pivot table", error=Fatal):
        site.sync(items(1, 2))
    assert len(sheets.requests) < 20


@slow
def test_a_value_that_google_refuses_holds_back_only_its_row(site, sheets):
    refusal = Refuse(400, message="Invalid requests[20].updateCells: Not this value.")
    sheets.fail(refusal, lambda request: b"item 2" in request.content, times=None)
    with fails("Not this value", error=RowsRejected):
        site.sync(items(1, 2, 3))
    assert site.rows() == items(1, 3)


@slow
def test_a_spent_quota_is_waited_out(site, sheets, monkeypatch):
    pauses = []
    monkeypatch.setattr("dlt_sinks.clock.pause", lambda seconds: pauses.append(seconds) or 0)
    sheets.fail(Refuse(429, additional_data={"window_start_time": str(int(time.time()) + 9999)}))
    sheets.fail(Refuse(429), has_part("insertDimension"))
    site.sync(items(1))
    assert (pauses, site.rows()) == ([60, 20], items(1))


def test_check_reads_the_spreadsheet_and_writes_nothing(site, sheets):
    result = check(sink("sheets", **site.options), "items")
    assert result.ok and "will add the tab 'items'" in str(result) and not sheets.writes
    sheets.roles[site.spreadsheet] = None
    assert "not shared" in str(check(sink("sheets", **site.options)))
