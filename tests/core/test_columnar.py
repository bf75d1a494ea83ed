"""The column-wise spellings equal the row-wise ones, on which every stored digest rests."""

import json
from datetime import timezone
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlt_sinks._dlt.batches import _regular, _spell
from dlt_sinks._dlt.rows import arrow_values, plain
from dlt_sinks.columnar import fingerprints, json_column, json_objects, python_values, text_column
from dlt_sinks.values import as_json, as_text, fingerprint

NEAR_EXPONENTS = [0.0, -0.0, 1e-7, 1e-6, 1e-5, 999999999.9, 1e10 - 1e-5, 1e10, 1e15, 1e16, 1e21]
KINDS = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float64(): st.floats(allow_nan=False)
    | st.floats(-1e11, 1e11)
    | st.sampled_from(NEAR_EXPONENTS),
    pa.bool_(): st.booleans(),
    pa.string(): st.text() | st.sampled_from(['"', "\\", "a\nb", '\\"\r\t\\n', "\x7f", "\u2028"]),
    pa.binary(): st.binary(),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us", "UTC"): st.datetimes(timezones=st.just(timezone.utc)),
    pa.decimal128(38, 9): st.decimals(-(10**18), 10**18, places=9) | st.just(Decimal("1E-9")),
    pa.decimal128(10, 0): st.integers(-(10**9), 10**9).map(Decimal),
}


def values_of(kind, size=None):
    return st.lists(st.none() | KINDS[kind], min_size=size or 1, max_size=size or 12)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@given(data=st.data())
def test_a_column_has_the_text_and_json_of_its_values(kind, data):
    values = data.draw(values_of(kind))
    column = pa.array([values[-1], *values], kind)[1:]
    assert text_column(column).to_pylist() == [None if v is None else as_text(v) for v in values]
    assert json_objects({"v": column}).to_pylist() == [as_json({"v": v}) for v in values]


@given(data=st.data(), kinds=st.dictionaries(st.text(max_size=3), st.sampled_from([*KINDS])))
def test_a_batch_has_the_fingerprints_of_its_rows(data, kinds):
    values = {name: data.draw(values_of(kind, 3)) for name, kind in kinds.items()}
    rows = [{name: values[name][index] for name in kinds} for index in range(3)]
    columns = {name: pa.array(values[name], kind) for name, kind in kinds.items()}
    assert fingerprints(columns, 3).to_pylist() == list(map(fingerprint, rows))


def nested(inner):
    def as_list(one, kind):
        return kind(one[0]), st.lists(st.none() | one[1], max_size=3)

    def as_struct(members):
        values = {name: st.none() | one[1] for name, one in members.items()}
        return pa.struct({n: one[0] for n, one in members.items()}), st.fixed_dictionaries(values)

    lists = st.builds(as_list, inner, st.sampled_from([pa.list_, pa.large_list]))
    return lists | st.dictionaries(st.text('bé"a', max_size=2), inner, max_size=3).map(as_struct)


PAIRS = st.dictionaries(st.text(max_size=2), st.integers(0, 9), max_size=2)
LEAVES = [
    *KINDS.items(),
    (pa.float32(), st.floats(width=32)),
    (pa.map_(pa.utf8(), pa.int8()), PAIRS),
]


@given(data=st.data(), shape=nested(st.recursive(st.sampled_from(LEAVES), nested, max_leaves=3)))
def test_structs_and_lists_are_spelt_as_their_values_are(data, shape):
    kind, values = shape
    column = pa.array(data.draw(st.lists(st.none() | values, min_size=2, max_size=4)), kind)[1:]
    one_by_one = json_column(map(plain, arrow_values(column)))
    assert _regular(column, "json").to_pylist() == one_by_one.to_pylist()


@given(
    st.recursive(
        st.one_of(st.none(), st.floats(), *KINDS.values()),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=4,
    )
)
def test_a_nested_value_is_spelt_alike_by_the_short_way(value):
    assert _spell([value]) == as_json(plain([value]))


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_double_reads_back_as_itself(number):
    assert json.loads(as_json(number)) == number


def test_a_json_column_keeps_every_digit():
    values = [{"b": [Decimal("0.12345678901234567890123")], "a": "é"}, 2**70, "text", None]
    column = json_column(values)
    assert python_values(column) == values
    assert text_column(column).to_pylist() == [*map(as_text, values[:3]), None]


@pytest.mark.parametrize("width", [3, 300])
def test_narrow_and_wide_rows_keep_their_own_values(width):
    columns = {f"c{n}": pa.arange(n, n + 1000) for n in range(width)}
    rows = pa.record_batch(columns).to_pylist()
    assert list(map(json.loads, json_objects(columns).to_pylist())) == rows


def test_columns_of_unequal_lengths_are_refused():
    with pytest.raises(pa.ArrowInvalid, match="same length"):
        json_objects({"a": pa.array([1, 2]), "b": pa.array([1])})
