"""People's formulas keep pointing at the right rows as the sync adds and deletes rows."""

import pytest

from dlt_sinks import Fatal, undo
from dlt_sinks.testing import Drop
from tests.sheets.person import Crowd
from tests.sheets.support import YELLOW, amounts, has_part
from tests.support.machine import fails

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("place", ["above the header", "under the header"])
def test_a_total_above_the_rows_counts_new_and_restored_rows(site, place):
    top = [["Total"], ["id", "amount"]]
    row = place == "under the header"
    site.existing(*(top[::-1] if row else top))
    site.sync(amounts(1, 2, 3))
    site.type_at(row, 1, "=SUM(B3:B5)")
    for ids in [(1, 2, 3, 4), (2, 3, 4), (1, 2, 3, 4, 5, 6)]:
        site.sync(amounts(*ids), batch_size=1)
        assert site.values()[row][:2] == ["Total", 10 * sum(ids)]


@pytest.mark.parametrize("end", ["B", "B500"])
def test_a_total_over_an_empty_table_counts_the_first_rows(site, end):
    site.existing(["Total", f"=SUM(B3:{end})"], ["id", "amount"])
    for ids in [(1, 2), (), (3,), (1, 2, 3)]:
        site.sync(amounts(*ids), allow_shrink=True)
        assert site.values()[0][1] == 10 * sum(ids)
        assert site.by_id() == amounts(*ids)


@pytest.mark.parametrize(
    ("row", "formula"), [(0, '={"twice";ARRAYFORMULA(B2:B*2)}'), (1, "=ARRAYFORMULA(B2:B*2)")]
)
def test_an_array_formula_over_an_empty_table_stays_in_line_with_the_rows(site, row, formula):
    site.existing(["id", "amount", "twice"])
    site.type_at(row, 2, formula)
    site.sync(amounts(1, 2))
    held = site.values("FORMULA")
    assert [line[:2] for line in held[1:]] == [[1, 10], [2, 20]]
    assert [line[2] for line in held if line[2].startswith("=")] == [held[row][2]] == [formula]


@pytest.mark.parametrize("remedy", ["a range", "clear"])
def test_a_delete_that_would_break_a_running_balance_stops_the_run(site, remedy):
    site.sync(amounts(1, 2, 3))
    site.add_column("balance", at=2)
    for row, formula in enumerate(["=B2", "=C2+B3", "=C3+B4"], 1):
        site.type_at(row, 2, formula)
    site.sync(amounts(1, 2, 3, 4, 5))
    assert [row["balance"] for row in site.rows()] == [10, 30, 60, 100, 150]
    assert undo(site.pipeline()).left == []
    site.sync(amounts(1, 2, 3, 6))
    with site.unchanged(), fails("cell C4 of 'items'", "#REF!", error=Fatal):
        site.sync(amounts(1, 3, 6))
    for row in range(1, 5) if remedy == "a range" else ():
        site.type_at(row, 2, f"=SUM(B$1:B{row + 1})")
    site.sync(amounts(1, 3, 6), on_delete="clear" if remedy == "clear" else "delete")
    assert [row["balance"] for row in site.rows() if "amount" in row] == [10, 40, 100]


def test_new_rows_do_not_go_between_two_rows_of_a_running_balance(site):
    rows = [[1, 10, "=B2"], [2, 20, "=C2+B3"], [3, 30, "=C3+B4"], ["Total", "=SUM(B2:B4)"]]
    site.existing(["id", "amount", "balance"], *rows)
    site.sync(amounts(1, 2, 3))
    with site.unchanged(), fails("cell B5 of 'items'", "end at a blank row", error=Fatal):
        site.sync(amounts(1, 2, 3, 4))
    site.insert("ROWS", 4)
    site.type_at(5, 1, "=SUM(B1:B5)")
    site.sync(amounts(1, 2, 3, 4))
    assert [row.get("balance") for row in site.rows()] == [10, 30, 60, 100, None]


@pytest.mark.parametrize("when", ["insertDimension", "updateCells"])
def test_a_first_row_whose_reply_is_lost_lands_once(site, sheets, either_way, when):
    site.existing(["id", "amount", "_sync_key", "_sync_hash"])
    sheets.fail(Drop(), has_part(when))
    site.sync(amounts(1, 2, 3))
    assert site.records() == dict(enumerate(amounts(1, 2, 3), 1))


def test_a_row_that_a_sort_puts_in_place_of_the_blank_first_row_keeps_its_cells(site, sheets):
    sheets.sort_moves_metadata = False
    site.existing(["id", "amount", "notes", "_sync_key", "_sync_hash"], [], ["", "", "mine"])
    site.just_before("updateCells", lambda: site.sort("notes"))
    site.sync(amounts(1, 2))
    assert site.by_id() == [*amounts(1, 2), {"notes": "mine"}]


def test_a_run_that_emptied_the_table_is_undone(site):
    site.sync(amounts(1, 2, 3))
    site.add_column("notes")
    site.type(1, notes="mine")
    site.style(1, "amount", userEnteredFormat=YELLOW)
    site.insert("ROWS", 0)
    site.type_at(0, 0, "Total", "=SUM(B3:B)")
    before = site.values("FORMULA"), site.cells(1)
    site.sync([], allow_shrink=True)
    assert undo(site.pipeline()).left == []
    assert (site.values("FORMULA"), site.cells(1)) == before


def test_a_filter_on_the_header_alone_grows_over_the_first_rows(site, either_way):
    site.existing(["id", "amount"])
    site.filter(0, "9", rows=(0, 1), columns=(0, 2))
    site.sync(amounts(1, 2, 3))
    assert site.sheet("basicFilter")["basicFilter"]["range"] == site.area((0, 4), (0, 4))


def test_a_crowd_harms_nothing_as_the_table_empties_and_fills(site, sheets, either_way, use_clock):
    use_clock(speed=10_000)
    site.existing(["id", "amount", "notes"])
    Crowd(sheets, site.spreadsheet, seed=0, chance=0.4)
    for ids in [(1, 2, 3), (), (2, 3, 4), (), (5,)]:
        site.sync(amounts(*ids), allow_shrink=True)
        assert site.by_id() == amounts(*ids)
