import pytest

from dlt_sinks_sheets.formulas import moved, references


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("=A2*$B$1+B$2", "=C5*$B$1+B$2"),
        ("=SUM(A2:B2;A:A;2:2;A2:A)", "=SUM(C5:B5;C:C;5:5;C5:C)"),
        ('=LOG10(A2)&"A2 ""A2"""', '=LOG10(C5)&"A2 ""A2"""'),
        ("=VLOOKUP(A2,'Q1 A2'!A:B,2)+Q1!A2", "=VLOOKUP(C5,'Q1 A2'!A:B,2)+Q1!A5"),
        ("=Table1[Q1]+rate_A2+1E5", "=Table1[Q1]+rate_A2+1E5"),
    ],
)
def test_a_formula_moves_three_rows_down_as_column_a_becomes_c(before, after):
    assert moved(before, 3, {0: 2}) == after


def test_references_give_their_rows_in_the_formulas_own_tab():
    formula = '=SUM(B2:B9)+SUM(C2:C)+SUM(Other!A1:A5)+SUM(D:D)+$B$3&"A7"'
    assert list(references(formula, only_ranges=True)) == [range(1, 9), range(1, 2**31)]
    assert list(references(formula))[2:] == [range(2, 3)]
