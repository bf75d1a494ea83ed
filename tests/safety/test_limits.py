import json

import pyarrow as pa
import pytest
from dlt.pipeline.exceptions import PipelineStepFailed
from hypothesis import given
from hypothesis import strategies as st

from dlt_sinks import LoadDiscarded, plan, sink
from dlt_sinks.limits import DEEPEST, LARGEST_ROW, LONGEST_KEY, MOST_COLUMNS, is_too_deep
from tests.support.machine import fails
from tests.support.plugins import Log, Outbox

AS_JSON = {"tree": {"data_type": "json"}}


@pytest.fixture(params=[Outbox, Log], ids=["by row", "by column"])
def box(request):
    return request.param()


def nested(depth, value=1):
    for level in range(depth):
        value = {"in": value} if level % 2 else [value]
    return value


def brackets(depth):
    return "[" * depth + "]" * depth


def unchecked(*texts):
    """A column of text as a careless writer of Parquet leaves it."""
    return pa.array(texts, pa.binary()).view(pa.string())


def sync(machine, box, data, disposition="merge", key="id", columns=None, **options):
    """The payloads sent, and the rows in quarantine."""
    destination = sink(box, on_reject="warn", **options)
    report = machine.run(destination, data, disposition, key, columns=columns)
    assert not machine.is_pending()
    return [payload for _, payload in box.take()], report.tables["items"].rejected_rows


def reasons(refused):
    return {row.key["id"]: (row.column, row.reason.partition(".")[0]) for row in refused}


@pytest.mark.slow
def test_a_row_past_the_size_limit_is_refused_and_one_at_it_lands(machine, box):
    rows = [
        {"id": 1, "text": "é" * (LARGEST_ROW // 2 - 3), "tags": ["ab"]},
        {"id": 2, "text": "é" * (LARGEST_ROW // 2 - 3), "tags": ["abc"]},
        {"id": 3, "text": "small", "tags": []},
    ]
    sent, refused = sync(machine, box, pa.Table.from_pylist(rows))
    assert sent == [rows[0], rows[2]]
    assert reasons(refused) == {
        "2": ("text", "the row has 16,000,001 bytes, and a sink takes 16,000,000 at most")
    }
    sent, refused = sync(machine, box, [], fields={"id": "id"})
    assert (sent, refused) == ([{"id": 2}], [])


def test_deep_dicts_wait_in_quarantine_until_they_are_mended(machine, box):
    rows = [{"id": depth, "tree": nested(depth)} for depth in (DEEPEST, DEEPEST + 1, 250)]
    too_deep = dict.fromkeys(["101", "250"], ("tree", "it is nested over 100 levels deep"))
    sent, refused = sync(machine, box, rows)
    assert (sent, reasons(refused)) == (rows[:1], too_deep)
    sent, refused = sync(machine, box, [{"id": 101, "tree": [1]}])
    assert (sent, list(reasons(refused))) == ([{"id": 101, "tree": [1]}], ["250"])


@pytest.mark.slow
@pytest.mark.parametrize("key", ["id", None])
def test_json_text_of_any_depth_jams_nothing(machine, box, key):
    depths = [DEEPEST + 1, DEEPEST, 1000, 1, 100_000]
    table = pa.table({"id": depths, "tree": list(map(brackets, depths))})
    sent, refused = sync(machine, box, table, "append", key, AS_JSON)
    assert [json.dumps(row["tree"]) for row in sent] == [brackets(DEEPEST), "[]"]
    assert [row.column for row in refused] == ["tree"] * 3
    assert sync(machine, box, []) == ([], refused)


def test_a_plan_counts_them_and_an_unsent_column_is_not_held_to_the_limits(machine, box):
    table = pa.table({"id": [1, 2], "tree": [brackets(1000), "[]"]})
    planned = plan(machine.pipeline(sink(box)), table, table_name="items", columns=AS_JSON)
    assert (planned.created, planned.rejected) == (1, 1)
    sent, _ = sync(machine, box, table, "append", None, AS_JSON, fields={"id": "id"})
    assert sent == [{"id": 1}, {"id": 2}]


@pytest.mark.slow
def test_text_that_is_no_utf8_is_refused_as_a_value_in_a_list_and_as_a_key(machine, box):
    table = pa.table(
        {
            "id": unchecked(b"good", b"surrogate", b"list", b"\xff"),
            "text": unchecked("é\\ud800".encode(), b"\xed\xa0\x80", b"", b""),
            "tags": pa.ListArray.from_arrays([0, 1, 1, 2, 2], unchecked(b"a", b"caf\xe9")),
        }
    )
    sent, refused = sync(machine, box, table)
    assert sent == [{"id": "good", "text": "é\\ud800", "tags": ["a"]}]
    why = "its text is not valid UTF-8"
    expected = {"surrogate": ("text", why), "list": ("tags", why), "\\udcff": ("id", why)}
    assert reasons(refused) == expected
    sent, refused = sync(machine, box, [])
    assert (sent, reasons(refused)) == ([], expected)


def test_a_key_that_is_too_long_is_refused_in_few_words(machine):
    rows = [{"id": "k" * length} for length in (LONGEST_KEY - 2, LONGEST_KEY, 1_000_000)]
    with fails("2 refused", "over 2,000 bytes") as failure:
        machine.run(sink(box := Log()), rows, "merge", "id")
    assert box.take() == [("create", rows[0])]
    assert len(str(failure.value.exception)) < 1000


@pytest.mark.parametrize("value", [nested(300), "\ud800"], ids=["deep", "surrogate"])
def test_dlt_itself_stops_these_dicts_and_leaves_nothing_pending(machine, value):
    with pytest.raises(PipelineStepFailed) as failure:
        machine.run(sink(Outbox()), [{"id": 1, "value": value}])
    assert failure.value.step == "extract"
    assert not machine.is_pending()


@pytest.mark.slow
def test_too_many_columns_stop_the_load_and_block_no_later_one(machine, box):
    row = {f"c{number}": number for number in range(MOST_COLUMNS + 1)}
    with fails("'items'", "2,001 columns", "`fields`", error=LoadDiscarded):
        machine.run(sink(box), [row])
    assert not machine.is_pending()
    assert sync(machine, box, [{"c0": 0}], "append", None) == ([{"c0": 0}], [])
    assert sync(machine, box, [row], "append", None, fields={"c1": "c1"}) == ([{"c1": 1}], [])


@given(st.text('[]{}"\\a'), st.integers(DEEPEST - 3, DEEPEST + 1))
def test_brackets_inside_text_are_no_nesting(text, depth):
    value = [text * 50, nested(depth - 1, text), {text: text}]
    assert is_too_deep(json.dumps(value)) == (depth > DEEPEST)
