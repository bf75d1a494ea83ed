import pytest

from dlt_sinks import sink

ROWS = [{"id": i, "value": f"row-{i}"} for i in range(12)]


@pytest.mark.parametrize(("options", "sizes"), [({"batch_size": 5}, [5, 5, 2]), ({}, [10, 2])])
def test_the_course_example_prints_in_batches_every_time(machine, capsys, options, sizes):
    for _ in range(2):
        machine.run(sink("print", **options), ROWS, table="items")
        _, *batches = capsys.readouterr().out.split("Table: items\n")
        assert [len(batch.splitlines()) for batch in batches] == sizes
        assert "".join(batches).splitlines() == [str(row) for row in ROWS]


def test_a_replace_prints_only_the_difference(machine, capsys):
    machine.run(sink("print"), ROWS[:3], "replace", "id")
    capsys.readouterr()
    machine.run(sink("print"), [ROWS[0], {"id": 1, "value": "new"}], "replace", "id")
    assert capsys.readouterr().out.splitlines() == [
        "Table: items",
        "update {'id': 1, 'value': 'new'}",
        "Table: items",
        "delete {'id': 2}",
    ]


def test_keys_with_separators_in_them_stay_apart(machine):
    rows = [{"a": 'x", b="y', "b": "z"}, {"a": "x", "b": 'y", b="z'}]
    assert machine.run(sink("print"), rows, "merge", ["a", "b"]).created == 2
