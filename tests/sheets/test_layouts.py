"""Sheets as people keep them."""

from datetime import date, datetime, time, timezone
from decimal import Decimal

import pytest

from dlt_sinks import ConfigError, Fatal, RowsRejected, verify
from tests.sheets.support import YELLOW, Site, amounts, changed, items
from tests.support.machine import fails

slow = pytest.mark.slow


def test_a_new_tab_has_a_frozen_header_hidden_markers_and_no_blank_rows_to_pile_up(site):
    site.sync(items(1, 2, 3))
    sheet = site.sheet("properties,data.columnMetadata.hiddenByUser")
    assert site.header() == (0, ["id", "name", "_sync_key", "_sync_hash"])
    assert sheet["properties"]["gridProperties"]["frozenRowCount"] == 1
    assert [bool(one) for one in sheet["data"][0]["columnMetadata"]] == [False, False, True, True]
    size = site.size()
    site.sync(items(3, 4, 5))
    assert (site.records(), site.size()) == (dict(enumerate(items(3, 4, 5), 1)), size)


def test_a_title_a_filled_down_formula_blank_rows_and_a_total_all_stay(site, either_way):
    site.known = "ID"
    site.existing(
        ["Accounts, 2027", "", "VAT", 0.5],
        [],
        ["ID", "Amount", "Gross"],
        [1, 0, "=B4*(1+$D$1)"],
        [],
        [2, 0, "=B6*(1+$D$1)"],
        ["Total", "=SUM(B4:B6)"],
    )
    frozen = {"sheetId": site.id, "gridProperties": {"frozenRowCount": 3}}
    site.do("updateSheetProperties", properties=frozen, fields="gridProperties.frozenRowCount")
    site.filter(0, "1", rows=(2, 6), columns=(0, 3))

    def expected(*ids):
        rows = [{"ID": n, "Amount": 10 * n, "Gross": 15 * n} for n in ids]
        return [*rows, {"ID": "Total", "Amount": 10 * sum(ids)}]

    assert changed(site.sync(amounts(1, 2, 3, 4))) == {"updated": 2, "created": 2}
    assert site.rows() == expected(1, 3, 4, 2)
    site.sync(amounts(1, 2, 4, 5))
    assert site.rows() == expected(1, 4, 5, 2)
    assert site.values()[0] == ["Accounts, 2027", "", "VAT", 0.5]
    kept = site.sheet("basicFilter")["basicFilter"]
    assert kept["filterSpecs"][0]["filterCriteria"] == {"hiddenValues": ["1"]}
    assert (kept["range"]["endRowIndex"], kept["range"]["endColumnIndex"]) == (8, 6)


@slow
def test_new_rows_follow_the_data_and_not_a_formula_that_is_filled_far_down(site):
    site.existing(
        ["id", "amount", "twice", "done"], *(["", "", f"=B{n}*2", False] for n in range(2, 40))
    )
    site.sync(amounts(1, 2))
    site.sync(amounts(1, 2, 3))
    assert [row[:3] for row in site.values()[1:5]] == [
        [1, 10, 20],
        [2, 20, 40],
        [3, 30, 60],
        ["", "", 0],
    ]


@slow
def test_a_filter_and_a_table_grow_over_new_rows_and_the_markers(site, either_way):
    site.existing(["id", "amount", "twice"], [1, 10, "=B2*2"], [2, 20, "=B3*2"])
    text = [{"columnIndex": 1, "columnType": "TEXT"}]
    site.do("addTable", table={"range": site.area((0, 3), (0, 3)), "columnProperties": text})
    site.filter(0, "1", rows=(0, 3), columns=(0, 3))
    site.sync(amounts(1, 2, 3, 4, times=5))
    site.sync(amounts(1, 2, 3, 4, 5, times=7))
    sheet = site.sheet("tables,basicFilter")
    assert sheet["tables"][0]["range"] == sheet["basicFilter"]["range"] == site.area((0, 6), (0, 5))
    assert [row["twice"] for row in site.rows()] == [14, 28, 42, 56, 70]
    assert not verify(site.pipeline()).drift


@slow
@pytest.mark.parametrize(
    ("rows", "header"),
    [([], 0), ([["A title"]], 1), ([*[[]] * 70, ["id", "name"]], 70), ([["who", "why"]], 0)],
    ids=["empty", "only a title", "far down", "other names"],
)
def test_the_header_is_found_or_made(site, rows, header):
    site.existing(*rows)
    site.sync(items(1))
    assert (site.header()[0], site.records()) == (header, {header + 1: items(1)[0]})
    assert not changed(site.sync(items(1)))


@slow
def test_a_title_that_could_be_the_header_is_named_until_the_header_is_frozen(site):
    site.existing(["Name", "Q3 accounts"], [], ["id", "notes"])
    with site.unchanged(), fails("cell A1 of 'items'", "A3", "Freeze", error=ConfigError):
        site.sync(items(1))
    frozen = {"sheetId": site.id, "gridProperties": {"frozenRowCount": 3}}
    site.do("updateSheetProperties", properties=frozen, fields="gridProperties.frozenRowCount")
    site.sync(items(1))
    assert (site.values()[0], site.records()) == (["Name", "Q3 accounts"], {3: items(1)[0]})


@slow
def test_a_header_that_was_sorted_in_among_the_rows_is_still_the_header(site):
    site.existing()
    site.sync(items(*range(60)))
    specs = [{"dimensionIndex": 0, "sortOrder": "ASCENDING"}]
    site.do("sortRange", range=site.area(), sortSpecs=specs)
    assert changed(site.sync([*items(0, name="new"), *items(*range(1, 61))])) == {
        "updated": 1,
        "created": 1,
    }
    rows = [row[:2] for row in site.values()]
    assert (rows[0], rows[60:]) == ([0, "new 0"], [["id", "name"], [60, "item 60"]])


@slow
def test_a_total_that_would_miss_new_rows_or_lose_its_range_is_named(site):
    site.existing(["id", "amount"], ["", ""], ["Total", "=SUM(B2:B2)"])
    with site.unchanged(), fails("cell B3 of 'items'", "start at the header", error=Fatal):
        site.sync(amounts(1, 2))
    site.type_at(2, 1, "=SUM(B1:B2)")
    site.sync(amounts(1, 2))
    assert site.rows()[-1]["amount"] == 30
    site.type_at(4, 1, "=SUM(B2:B3)")
    with site.unchanged(), fails("cell B5 of 'items'", error=Fatal):
        site.sync([])
    site.type_at(4, 1, "=SUM(B1:B4)")
    site.sync([])
    assert site.rows() == [{"id": "Total", "amount": 0}]


@slow
def test_the_last_rows_of_a_tab_can_be_deleted(site):
    site.sync(items(1, 2))
    site.delete("ROWS", 3)
    site.sync([])
    assert site.rows() == []
    site.sync(items(3))
    assert site.rows() == items(3)


@slow
@pytest.mark.parametrize(
    ("protected", "rows", "cell"),
    [
        ({"rows": (3, 4), "columns": (1, 2)}, [*items(4), *items(1, 2, 3, name="new")], "B4"),
        ({"columns": (0, 1)}, items(1, 2, 3, 4), "A5"),
        ({"columns": (0, 1)}, items(1, 2, name="new"), "A2"),
        ({"rows": (3, 4)}, items(1, 2), "A4"),
        ({"rows": (0, 1)}, [row | {"size": 1} for row in items(1, 2, 3)], "E1"),
    ],
    ids=["update", "create", "delete under a column", "delete", "new column"],
)
def test_a_protected_cell_stops_the_run_before_it_writes(site, sheets, protected, rows, cell):
    site.sync(items(1, 2, 3))
    protection = site.protect(**protected)
    with site.unchanged(), fails(f"cell {cell} of 'items' is protected", error=Fatal):
        site.sync(rows, batch_size=1)
    site.do("deleteProtectedRange", protectedRangeId=protection["protectedRangeId"])
    site.protect(**protected, editors={"users": [sheets.account]})
    site.sync(rows)
    assert site.by_id() == sorted(rows, key=lambda row: row["id"])


@slow
def test_a_protected_key_column_lets_its_rows_be_adopted(site):
    site.existing(["id", "name"], [1], [2])
    site.protect(columns=(0, 1))
    site.sync(items(1, 2))
    assert site.rows() == items(1, 2)


@slow
def test_a_protected_range_elsewhere_is_no_obstacle(site):
    site.sync(items(1, 2))
    site.protect(rows=(0, 1))
    site.protect(warningOnly=True)
    site.sync([*items(1, name="new"), *items(3)])
    assert site.rows() == [*items(1, name="new"), *items(3)]


@slow
@pytest.mark.parametrize("formula", ["=A{n}*2", "=ARRAYFORMULA(A{n}:A*2)"])
def test_a_column_that_formulas_fill_is_not_written(site, formula):
    site.existing(["id", "amount"], *([n - 1, formula.format(n=n)] for n in (2, 3)))
    with site.unchanged(), fails("cell B2 of 'items'", "`fields`", error=ConfigError):
        site.sync(amounts(1, 2))
    site.sync(amounts(1, 2), fields={"id": "id", "amount": "synced"})
    assert [row["synced"] for row in site.rows()] == [10, 20]


@slow
def test_one_formula_or_merged_cell_holds_back_only_its_row(site):
    site.sync(amounts(1, 2, 3, 4))
    site.type(1, amount="=5+5")
    site.do("mergeCells", range=site.area((2, 4), (1, 2)), mergeType="MERGE_ALL")
    with fails(
        "cell B2 of 'items' holds a formula", "cell B3 of 'items' is merged", error=RowsRejected
    ):
        site.sync(amounts(1, 2, 3, 4, times=7))
    assert [row.get("amount") for row in site.rows("FORMULA")] == ["=5+5", 20, None, 28]


VALUES = {
    "formula": ("=1+1", "=1+1"),
    "zeros": ("007", "007"),
    "quote": ("'a", "'a"),
    "real": (1234.5, 1234.5),
    "money": (Decimal("19.90"), 19.9),
    "card": (4111111111111111, "4111111111111111"),
    "long": (Decimal("1234567890.123456789"), "1234567890.123456789"),
    "flag": (False, False),
    "day": (date(2024, 7, 1), 45474),
    "moment": (datetime(2024, 7, 1, 10, tzinfo=timezone.utc), 45474.5),
    "clock": (time(6), 0.25),
}


def test_values_keep_their_types_in_any_locale_and_zone(machine, sheets):
    site = Site(machine, sheets, locale="de_DE", time_zone="Europe/Berlin")
    full = {name: value for name, (value, _) in VALUES.items()}
    site.existing(["id", *VALUES], [1])
    site.style(1, "day", userEnteredFormat=YELLOW)
    site.sync([{"id": 1, **full}, {"id": 2, **full}])
    assert site.rows("FORMULA") == [
        {"id": n} | {k: v for k, (_, v) in VALUES.items()} for n in (1, 2)
    ]
    assert site.cells(1)["formula"] == {"userEnteredValue": {"stringValue": "=1+1"}}
    assert site.cells(1)["day"]["userEnteredFormat"].items() >= YELLOW.items()
    for row in site.rows("FORMATTED_VALUE"):
        shown = [row[name] for name in ("real", "day", "moment", "clock")]
        assert shown == ["1234,5", "2024-07-01", "2024-07-01 12:00:00", "06:00:00"]
    assert not verify(site.pipeline()).drift


@slow
def test_a_row_that_returns_with_its_first_date_shows_it_as_one(site):
    rows = [{"id": 1, "day": date(2024, 1, 1)}, {"id": 2, "day": None}]
    site.existing(["id", "day"])
    site.sync(rows)
    site.style(2, "day", userEnteredFormat=YELLOW)
    site.sync(rows[:1])
    site.sync([row | {"day": date(2024, 1, 2)} for row in rows])
    assert [row["day"] for row in site.rows("FORMATTED_VALUE")] == ["2024-01-02"] * 2


@slow
def test_a_date_format_that_people_chose_stays_and_new_rows_get_it(site):
    own = {"numberFormat": {"type": "DATE", "pattern": "d mmm"}}
    site.sync([{"id": 1, "day": date(2024, 1, 1)}])
    site.style(1, "day", userEnteredFormat=own)
    site.sync([{"id": n, "day": date(2024, 1, 2)} for n in (1, 2)])
    assert [site.cells(n)["day"]["userEnteredFormat"] for n in (1, 2)] == [own, own]
