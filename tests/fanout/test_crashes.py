"""kill -9 and Ctrl-C, in a real process."""

import multiprocessing
import os
import signal
import threading
from pathlib import Path

import dlt
import pytest

from dlt_sinks import fanout, hookimpl, sink
from dlt_sinks._dlt.delivery import Delivery
from dlt_sinks._dlt.state import Cursors
from tests.fanout.support import ids
from tests.support.plugins import numbered

pytestmark = pytest.mark.slow


class Lines:
    """Appends to a file, and cannot be asked what arrived."""

    def __init__(self, path, before=lambda: None):
        self.path = path
        self.before = before

    @hookimpl
    def send(self, batch):
        self.before()
        with Path(self.path).open("a") as file:
            file.writelines(f"{change.payload['id']}\n" for change in batch)


def tables():
    names = ("items", "others")
    return [dlt.source(lambda n=n: dlt.resource(numbered(1, 2), name=n), name=n)() for n in names]


def legs(before=lambda: None):
    return fanout(sink(Lines("lines.txt", before)), dlt.destinations.duckdb("warehouse.duckdb"))


def in_child(machine, function, *arguments):
    process = multiprocessing.get_context("forkserver").Process(
        target=_child, args=(machine, function, arguments), daemon=True
    )
    process.start()
    process.join(180)
    return process.exitcode


def _child(machine, function, arguments):
    os.environ.update(machine.environment)
    os.chdir(machine.root)
    function(machine, *arguments)


def killed(machine, moment):
    """Die when both legs have finished the first package, or every package."""
    both = threading.Barrier(2 if moment == "_close" else 1)

    def die(*arguments):
        both.wait()
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(Delivery if moment == "_close" else Cursors, moment, die)
    machine.pipeline(legs()).run(tables())


def interrupted(machine):
    def hang():
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait()

    machine.pipeline(legs(hang)).run(tables())


@pytest.mark.parametrize(
    ("accident", "code"),
    [((killed, "_close"), -9), ((killed, "save"), -9), ((interrupted,), 1)],
    ids=["before a finish is noted", "before the cursor is saved", "Ctrl-C"],
)
def test_the_next_run_gives_each_leg_each_row_once(machine, duck, accident, code):
    assert in_child(machine, *accident) == code
    machine.run(legs(), None)
    assert (machine.root / "lines.txt").read_text().split() == ["1", "2", "1", "2"]
    assert ids(duck) == ids(duck, "others") == [1, 2]
    assert not machine.is_pending()
