"""Two legs of one plugin, and names that must not shift."""

import re

import pytest

from dlt_sinks import ConfigError, fanout, sink
from tests.support.machine import fails
from tests.support.plugins import Outbox, numbered
from tests.support.services import UNPACED


@pytest.fixture
def leg(notion, monkeypatch):
    for option, value in (notion.options | UNPACED).items():
        monkeypatch.setenv(f"DESTINATION__NOTION__{option.upper()}", str(value))
    return lambda target, **options: sink("notion", target=target, **options)


@pytest.fixture
def targets(notion):
    return [notion.add_database(name, {"Name": "title"}) for name in "ABC"]


def test_legs_of_one_plugin_keep_their_names_when_added_to_and_reordered(
    machine, notion, leg, targets
):
    a, b, c = targets
    first = machine.run(fanout(leg(a), leg(b)), numbered(1), "merge", "id")
    second = machine.run(fanout(leg(c), leg(b), leg(a)), numbered(1), "merge", "id")
    assert [second.sinks[name].unchanged for name in first.sinks] == [1, 1]
    assert [len(notion.rows(target)) for target in targets] == [1, 1, 1]


def test_a_leg_whose_name_would_shift_is_refused_until_it_is_pinned(machine, notion, leg, targets):
    a, b, _ = targets
    machine.run(leg(a), numbered(1), "merge", "id")
    with fails("destination_name='notion'", error=ConfigError):
        machine.run(fanout(leg(b), leg(a)), numbered(1), "merge", "id")
    assert notion.rows(b) == []
    done = machine.run(fanout(leg(b), leg(a, destination_name="notion")), None)
    assert (done.sinks["notion"].unchanged, done.created) == (1, 1)

    with fails("destination_name='notion-", error=ConfigError) as failure:
        machine.run(fanout(leg(b)), numbered(1), "merge", "id")
    name = re.search(r"notion-\w+", str(failure.value.exception))[0]
    assert machine.run(fanout(leg(b, destination_name=name)), None).unchanged == 1


def test_the_legs_are_reported_by_name(machine, duck):
    legs = fanout("print", duck, sink(Outbox(), destination_name="out"))
    assert list(machine.run(legs, numbered(1)).sinks) == ["print", "out", "duckdb"]


def test_partitions_must_agree(machine, duck):
    with fails("same `partition`", error=ConfigError):
        machine.run(fanout(sink("print", partition=(0, 2)), duck), numbered(1))


@pytest.mark.parametrize(
    ("legs", "words"),
    [
        (lambda: [], "at least one"),
        (lambda: [["print"]], "a list is no destination"),
        (lambda: [fanout("print")], "cannot be a fan-out"),
        (lambda: [sink(Outbox()), sink(Outbox())], "destination_name"),
        (lambda: ["duckdb", "duckdb"], "destination_name"),
        (lambda: [sink("print", naming_convention="snake_case")], "Pass it to fanout"),
    ],
)
def test_what_cannot_work_is_refused_at_once(legs, words):
    with pytest.raises(ConfigError, match=words):
        fanout(*legs())
