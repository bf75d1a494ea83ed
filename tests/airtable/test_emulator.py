"""The emulator, driven by the real SDK over HTTP, refuses what Airtable refuses."""

import pytest
import requests
from pyairtable import Api
from pyairtable.formulas import field_name, quoted

from dlt_sinks.testing import Drop, Refuse
from dlt_sinks_airtable.emulator import EXPIRED_ITERATOR, has_offset

TEXT = ("multilineText", "richText", "email", "url", "phoneNumber")
PLAIN = ("number", "percent", "currency", "checkbox", "date", "duration", "rating", "barcode")
READ_ONLY = ("formula", "rollup", "count", "multipleLookupValues", "autoNumber", "createdTime")
READ_ONLY += ("createdBy", "lastModifiedTime", "lastModifiedBy", "button", "aiText")
READ_ONLY += ("externalSyncSource",)
CHOICES = {"choices": [{"name": "a"}, {"name": "b"}]}
FIELDS = {"Name": "singleLineText", "files": "multipleAttachments"}
FIELDS |= {kind: kind for kind in TEXT + PLAIN}
FIELDS |= {
    "one": {"type": "singleSelect", "options": CHOICES},
    "many": {"type": "multipleSelects", "options": CHOICES},
    "time": {"type": "dateTime", "options": {"timeZone": "Asia/Tokyo"}},
}
NAME = {"name": "Name", "type": "singleLineText"}
GONE = "rec" + "0" * 14
FORBIDDEN = (403, "INVALID_PERMISSIONS_OR_MODEL_NOT_FOUND")
BAD_VALUE = (422, "INVALID_VALUE_FOR_COLUMN")
BAD_BATCH = (422, "INVALID_RECORDS")
BAD_REQUEST = (422, "INVALID_REQUEST_UNKNOWN")


def response_to(call, *args, **kwargs):
    with pytest.raises(requests.HTTPError) as caught:
        call(*args, **kwargs)
    return caught.value.response


def refusal(call, *args, **kwargs):
    response = response_to(call, *args, **kwargs)
    body = response.json()
    code = body["errors"][0]["error"] if response.status_code == 429 else body["error"]["type"]
    return response.status_code, code


def names(table, **options):
    return sorted(record["fields"].get("Name", "") for record in table.all(**options))


def upsert(table, *rows, on=("Name",)):
    return table.batch_upsert([{"fields": row} for row in rows], list(on))


@pytest.fixture
def api(airtable):
    api = Api(airtable.token, endpoint_url=airtable.options["base_url"], retry_strategy=None)
    yield api
    api.session.close()


@pytest.fixture
def base(airtable):
    return airtable.add_base()


@pytest.fixture
def table(airtable, api, base):
    return api.table(base, airtable.add_table(base, "Things", FIELDS))


# Requests


def test_token_url_and_json_are_checked(airtable, api, base, table):
    assert api.whoami()["id"].startswith("usr")
    assert response_to(api.table("nonsense", "Things").all).json() == {"error": "NOT_FOUND"}
    assert refusal(api.table("app" + "0" * 14, "Things").all) == FORBIDDEN
    assert refusal(api.table(base, "Nothing").all) == refusal(table.get, GONE) == FORBIDDEN
    assert refusal(table.all, view="Grid view") == BAD_REQUEST
    assert refusal(api.get, table.urls.records, params={"offset": "x" * 16_000})[0] == 414
    nan = api.session.post(table.urls.records, data='{"fields": {"number": NaN}}')
    assert nan.json()["error"]["type"] == "INVALID_REQUEST_BODY"
    airtable.token = "another"
    assert refusal(api.whoami) == (401, "AUTHENTICATION_REQUIRED")


def test_scopes_and_roles(airtable, table):
    airtable.role = "editor"
    table.create({})
    assert refusal(table.create_field, "New", "url") == FORBIDDEN
    airtable.role = "reader"
    assert refusal(table.create, {}) == FORBIDDEN
    airtable.scopes = {"data.records:read"}
    assert len(table.all()) == 1
    assert refusal(table.schema) == FORBIDDEN


def test_too_many_requests_lock_one_base_out(airtable, api, table):
    other = airtable.add_base()
    airtable.requests_per_second = 0.1
    for _ in range(5):
        table.all()
    response = response_to(table.all)
    assert response.json()["errors"][0]["error"] == "RATE_LIMIT_REACHED"
    assert "Retry-After" not in response.headers
    assert api.base(other).schema().tables == []
    airtable.requests_per_second = None
    assert refusal(table.all) == (429, "RATE_LIMIT_REACHED")
    airtable.lockout = 0
    assert table.all() == []


def test_the_plan_limits_records_and_calls(airtable, base, table):
    airtable.plan = "free"
    airtable.add_table(base, "Other", {"Name": "singleLineText"})
    for _ in range(999):
        airtable.add_row(base, "Other", {})
    assert refusal(table.batch_create, [{}, {}]) == (422, "LIMIT_CHECK_TOO_MANY_RECORDS_IN_TABLE")
    airtable.calls_this_month = 999
    table.create({})
    assert refusal(table.all) == (429, "PUBLIC_API_BILLING_LIMIT_EXCEEDED")


def test_faults_and_the_log(airtable, base, table):
    airtable.fail(Refuse(503))
    assert refusal(table.create, {}) == (503, "RETRIABLE_ERROR")
    airtable.fail(Drop())
    with pytest.raises(requests.ConnectionError):
        table.create({"Name": "landed"})
    assert names(table, formula=f"Name != '{'x' * 16_000}'") == ["landed"]
    assert [request.method for request in airtable.requests] == ["POST"] * 3
    assert len(airtable.writes) == 2


# Schema


def test_the_sdk_understands_every_field_type(airtable, base, table):
    for kind in READ_ONLY:
        airtable.add_field(base, "Things", kind, kind)
        assert refusal(table.create, {kind: "x"}) == BAD_VALUE
        assert refusal(table.create_field, "New", kind)[1] == "UNSUPPORTED_FIELD_TYPE_FOR_CREATE"
    assert not [field for field in table.schema().fields if "Unknown" in type(field).__name__]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("number", None),
        ("number", {"precision": 9}),
        ("currency", {"precision": 2}),
        ("checkbox", {"icon": "check", "color": "green"}),
        ("dateTime", {"dateFormat": {"name": "iso"}, "timeFormat": {"name": "24hour"}}),
        ("rating", {"max": 11, "icon": "star", "color": "yellowBright"}),
        ("singleSelect", {"choices": [{"name": "a"}, {"name": "a"}]}),
        ("multipleRecordLinks", {"linkedTableId": "Things"}),
        ("url", {"precision": 0}),
    ],
)
def test_field_options_are_checked(table, kind, options):
    _, code = refusal(table.create_field, "New", kind, options=options)
    assert code == "INVALID_FIELD_TYPE_OPTIONS_FOR_CREATE"


def test_creating_tables_and_fields(airtable, api, base):
    create = api.base(base).create_table
    urls = [{"name": f"f{i}", "type": "url"} for i in range(499)]
    assert refusal(create, "T", [{"name": "Files", "type": "multipleAttachments"}])[0] == 422
    table = create("A/B", [NAME, *urls[1:]])
    assert refusal(create, "a/b", [NAME]) == (422, "DUPLICATE_TABLE_NAME")
    assert refusal(table.create_field, "NAME", "url") == (422, "DUPLICATE_OR_EMPTY_FIELD_NAME")
    assert refusal(api.table(base, "A/B").create_field, "New", "url") == FORBIDDEN
    table.create_field("Score", "number", options={"precision": 8})
    assert refusal(table.create_field, "New", "url") == (422, "LIMIT_CHECK_TOO_MANY_FIELDS")
    assert airtable.tables(base) == {"A/B": table.id}
    assert airtable.field_options(base, "A/B", "Score") == {"precision": 8}
    assert api.table(base, "A/B").all() == []


def test_what_a_person_does(airtable, api, base):
    double = {"type": "formula", "options": {"formula": "Name & Name"}}
    fields = {"Name": "singleLineText", "Tag": "singleSelect", "No": "autoNumber", "Twice": double}
    table = api.table(base, airtable.add_table(base, "T", fields))
    row = airtable.add_row(base, "T", {"Name": "a", "Tag": "new"})
    copy = airtable.duplicate_row(row)
    airtable.rename_field(base, "T", "Name", "Title")
    airtable.edit_row(copy, {"Title": "b"})
    airtable.delete_row(row)
    assert airtable.records(base, "T") == {
        copy: {"Title": "b", "Tag": "new", "No": 2, "Twice": "bb"}
    }
    airtable.delete_field(base, "T", "Tag")
    assert list(airtable.fields(base, "T")) == ["Title", "No", "Twice"]
    with pytest.raises(ValueError, match="primary"):
        airtable.delete_field(base, "T", "Title")
    assert airtable.requests == []
    assert refusal(table.create, {"Name": "c"}) == (422, "UNKNOWN_FIELD_NAME")


# Cells


@pytest.mark.parametrize(
    ("field", "sent", "read"),
    [
        ("Name", "", None),
        ("checkbox", False, None),
        ("many", [], None),
        ("many", ["b", "a"], ["b", "a"]),
        ("number", 0, 0),
        ("number", 0.123456789, 0.123456789),
        ("number", 2**53 + 1, 2**53),
        ("number", 12345678901234567890, 12345678901234567000),
        ("date", "2026-01-31", "2026-01-31"),
        ("time", "2026-01-31T16:00:00", "2026-01-31T07:00:00.000Z"),
        ("time", "2026-01-31T08:00:00.123456+01:00", "2026-01-31T07:00:00.123Z"),
    ],
)
def test_cells_read_back(table, field, sent, read):
    assert table.create({field: sent})["fields"] == ({} if read is None else {field: read})


@pytest.mark.parametrize(
    ("field", "sent", "cast"),
    [
        ("Name", 7, "7"),
        ("number", "1,200.5", 1200.5),
        ("number", "many", None),
        ("number", True, None),
        ("checkbox", "true", True),
        ("date", "2022-04-18T12:06:02", "2022-04-18"),
        ("date", "2026-02-30", None),
        ("duration", "1:00:05", 3605),
        ("rating", 6, None),
        ("many", "a, b", ["a", "b"]),
    ],
)
def test_wrong_types_are_refused_unless_cast(table, field, sent, cast):
    assert refusal(table.create, {field: sent}) == BAD_VALUE
    assert table.create({field: sent}, typecast=True)["fields"].get(field) == cast


def test_text_has_a_limit(table):
    table.create({"multilineText": "x" * 100_000})
    assert refusal(table.create, {"multilineText": "x" * 100_001}, typecast=True) == BAD_VALUE


def test_new_choices_need_typecast_and_a_creator(airtable, base, table):
    unknown = (422, "INVALID_MULTIPLE_CHOICE_OPTIONS")
    assert refusal(table.create, {"many": ["a", "new"]}) == unknown
    assert refusal(table.batch_create, [{"one": "lost"}, {"Nope": 1}], typecast=True)[0] == 422
    table.create({"one": "new"}, typecast=True)
    airtable.role = "editor"
    assert refusal(table.create, {"one": "newer"}, typecast=True) == unknown
    choices = airtable.field_options(base, "Things", "one")["choices"]
    assert [choice["name"] for choice in choices] == ["a", "b", "new"]


def test_attachments(airtable, base, table):
    first, second, broken = (f"https://files.example/{name}.png" for name in "abc")
    assert refusal(table.create, {"files": [first]}) == (422, "INVALID_ATTACHMENT_OBJECT")
    record = table.create({"files": [{"url": first}]})
    (held,) = record["fields"]["files"]
    assert held["filename"] == "a.png" and held["url"] != first
    airtable.unreachable_urls.add(broken)
    files = [{"id": held["id"]}, {"url": second}, {"url": broken}]
    body = {"records": [{"id": record["id"], "fields": {"files": files}}]}
    assert table.api.patch(table.urls.records, json=body)["details"]["message"] == "partialSuccess"
    assert airtable.rows(base, "Things")[0]["files"] == [first, second]


def test_links_have_a_mirror(airtable, base, table):
    clans = airtable.add_table(base, "Clans", {"Name": "singleLineText"})
    a, b = (airtable.add_row(base, clans, {"Name": name}) for name in "ab")
    link = table.create_field("Clan", "multipleRecordLinks", options={"linkedTableId": clans})
    assert link.options.inverse_link_field_id
    assert refusal(table.create, {"Clan": [GONE]}) == (422, "ROW_DOES_NOT_EXIST")
    id = table.create({"Name": "x", "Clan": [a]})["id"]
    table.update(id, {"Clan": [b, "c"]}, typecast=True)
    assert [row["Things"] for row in airtable.rows(base, clans)] == [[], [id], [id]]
    airtable.delete_row(b)
    assert names(table, formula="Clan = 'c'") == ["x"]
    table.delete(id)
    assert [row["Things"] for row in airtable.rows(base, clans)] == [[], []]


def test_a_record_can_link_to_itself(airtable, base, table):
    table.create_field("Parent", "multipleRecordLinks", options={"linkedTableId": table.name})
    id = table.create({})["id"]
    assert table.update(id, {"Parent": [id]})["fields"] == {
        "Parent": [id],
        "From field: Parent": [id],
    }
    table.delete(id)
    assert airtable.rows(base, "Things") == []


# Writes


def test_batches_are_small_and_all_or_nothing(api, table):
    assert (
        refusal(api.post, table.urls.records, json={"records": [{"fields": {}}] * 11}) == BAD_BATCH
    )
    assert refusal(table.batch_create, [{"Name": "a"}, {"number": "b"}]) == BAD_VALUE
    edit = {"id": table.create({"Name": "a", "number": 1})["id"], "fields": {"Name": "b"}}
    assert refusal(table.batch_update, [edit, edit]) == BAD_BATCH
    assert refusal(table.batch_update, [edit, {**edit, "id": GONE}]) == (422, "ROW_DOES_NOT_EXIST")
    assert names(table) == ["a"]
    assert table.batch_update([edit])[0]["fields"] == {"Name": "b", "number": 1}
    assert table.batch_update([edit], replace=True)[0]["fields"] == {"Name": "b"}
    assert table.update(edit["id"], {"Name": None})["fields"] == {}


def test_upsert(airtable, table):
    (id,) = upsert(table, {"Name": "a"})["createdRecords"]
    result = upsert(table, {"Name": "A"}, {"Name": "b"})
    assert (result["updatedRecords"], len(result["createdRecords"])) == ([id], 1)
    assert refusal(upsert, table, {"Name": "c"}, {"Name": "c"}) == BAD_BATCH
    assert refusal(upsert, table, {"checkbox": True}, on=["checkbox"]) == BAD_VALUE
    assert refusal(upsert, table, {"Name": "c"}, on=["Name"] * 4) == BAD_REQUEST
    assert refusal(table.batch_upsert, [{"id": GONE, "fields": {}}], ["Name"])[0] == 422
    airtable.duplicate_row(id)
    assert refusal(upsert, table, {"Name": "c"}, {"Name": "A"}) == BAD_VALUE
    table.batch_upsert([{"id": id, "fields": {"Name": "d"}}], ["Name"])
    airtable.case_sensitive = True
    upsert(table, {"Name": "a"})
    assert names(table) == ["A", "a", "b", "d"]


def test_delete(airtable, api, table):
    ids = [record["id"] for record in table.batch_create([{}] * 11)]
    assert refusal(api.delete, table.urls.records, params={"records": ids[0]}) == BAD_BATCH
    assert refusal(api.delete, table.urls.records, params={"records[]": ids}) == BAD_BATCH
    assert refusal(table.batch_delete, [ids[0], GONE]) == (404, "NOT_FOUND")
    airtable.vanished_delete_status = 403
    assert refusal(table.batch_delete, [ids[0], GONE]) == FORBIDDEN
    assert table.batch_delete(ids) == [{"id": id, "deleted": True} for id in ids]
    assert table.all() == []


# Reads


def test_pages_fields_and_offsets(airtable, api, base, table):
    for i in range(101):
        airtable.add_row(base, "Things", {"Name": str(i), "number": i})
    assert [len(page) for page in table.iterate()] == [100, 1]
    first = table.first(fields=["number"], use_field_ids=True)
    assert list(first["fields"]) == [table.schema().field("number").id]
    assert refusal(table.all, fields=["name"]) == (422, "UNKNOWN_FIELD_NAME")
    assert refusal(table.all, page_size=101) == BAD_REQUEST
    offset = api.get(table.urls.records)["offset"]
    assert refusal(table.all, offset=offset, formula="1") == (422, "INVALID_OFFSET_VALUE")
    airtable.fail(EXPIRED_ITERATOR, when=has_offset)
    expired = response_to(table.all).json()
    assert expired == {"error": {"type": "LIST_RECORDS_ITERATOR_NOT_AVAILABLE"}}


def test_only_listings_lag(airtable, table):
    airtable.read_lag = 60
    a, b = (record["id"] for record in table.batch_create([{"Name": "a"}, {"Name": "b"}]))
    assert names(table) == []
    assert table.get(a)["id"] == a
    assert upsert(table, {"Name": "a"})["updatedRecords"] == [a]
    airtable.edit_row(b, {"Name": "edited"})
    assert names(table) == ["edited"]
    airtable.read_lag = 0
    assert names(table) == ["a", "edited"]


@pytest.mark.parametrize(
    ("formula", "found"),
    [
        ("{Name} = 'AB'", ["ab"]),
        ("number > 1.5", [" c "]),
        ("number = BLANK()", ["", "ab"]),
        ("{Name} & number = 'ab0'", ["ab"]),
        ('AND(checkbox = TRUE(), NOT(Name = ""), many = "a, b")', ["ab"]),
        ("OR(Name = 'ab', number = '2', FALSE())", [" c ", "ab"]),
        ("IF(Name, LEN(TRIM(Name)) = 1, TRUE)", ["", " c "]),
        ("FIND('B', Name)", []),
        ("SEARCH('B', Name) = 2", ["ab"]),
        ("LEFT(LOWER(RECORD_ID()), 3) != 'rec'", []),
        (r"REGEX_MATCH(Name, '^\\s\w')", [" c "]),
        ("Name = 'x' & '' = ''", []),
    ],
)
def test_formulas(table, formula, found):
    ab = {"Name": "ab", "number": 0, "checkbox": True, "many": ["a", "b"]}
    table.batch_create([{}, ab, {"Name": " c ", "number": 2}])
    assert names(table, formula=formula) == found


@pytest.mark.parametrize(
    "formula",
    [
        "Name = 'O'Example'",
        "{Nope}",
        "UPPER(Name)",
        "1 + 1",
        "LEN()",
        "OR()",
        "OR(1,)",
        "(1",
        "REGEX_MATCH(Name, '(?=a)')",
        pytest.param("(" * 2000 + "1" + ")" * 2000, id="deep"),
    ],
)
def test_other_formulas_are_refused(table, formula):
    assert refusal(table.all, formula=formula) == (422, "INVALID_FILTER_BY_FORMULA")


@pytest.mark.parametrize("key", ["O'Example", "a\\", "a\\n", "two\nlines", '") & {x}', "é🙂"])
def test_the_sdk_quoting_finds_exactly_one(airtable, base, table, key):
    airtable.add_field(base, "Things", "a}b", "singleLineText")
    table.batch_create([{"Name": "yes", "a}b": key}, {"Name": "no", "a}b": "other"}])
    assert names(table, formula=f"{field_name('a}b')} = {quoted(key)}") == ["yes"]


@pytest.mark.parametrize("condition", ["Name = 'k{0}'", "AND(Name = 'k{0}', number = {0})"])
def test_a_large_lookup_finds_each_record_across_pages(airtable, base, table, condition):
    for i in range(3000):
        airtable.add_row(base, "Things", {"Name": f"k{i}", "number": i})
    formula = f"OR({', '.join(condition.format(i) for i in range(0, 3000, 30))})"
    found = [one["fields"]["Name"] for one in table.all(formula=formula, page_size=10)]
    assert sorted(found) == sorted(f"k{i}" for i in range(0, 3000, 30))
