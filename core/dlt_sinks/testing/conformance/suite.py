"""The checks. Each asks of a plugin only what its description and its hooks claim."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from dlt.pipeline.exceptions import PipelineStepFailed

from dlt_sinks.model import Row
from dlt_sinks.testing.conformance import wire
from dlt_sinks.testing.conformance.accidents import Accident
from dlt_sinks.testing.conformance.compare import entry
from dlt_sinks.testing.conformance.samples import KEYS, ORDINARY, items, value_rows
from dlt_sinks.testing.conformance.trial import Trial, open_trial
from dlt_sinks.testing.services import Service

_MISHAPS = [Accident.LOST_RESPONSE, Accident.THROTTLE, Accident.LOST_REQUEST, None]


class Conformance:
    """Subclass it as `Test…`, with a fixture `service` that gives a `RecordStore` or a `Log`."""

    @pytest.fixture
    def trial(self, service: Service, tmp_path: Path) -> Iterator[Trial]:
        with open_trial(service, tmp_path / "conformance") as made:
            yield made

    def test_append(self, trial: Trial) -> None:
        """Every row of every load arrives, equal ones too."""
        rows = items(3, 1, 1, 2)
        for _ in range(2):
            trial.load(rows, "append", key=None)
            trial.expect(created=rows)
        if trial.service.ordered:
            trial.require(trial.held() == list(map(entry, rows * 2)), "Rows are out of order.")

    def test_append_with_a_key(self, trial: Trial) -> None:
        """A row that was delivered is skipped, and its next version is another record."""
        trial.load(items(1, 2), "append")
        trial.expect(created=items(1, 2))
        trial.load(items(1) + items(2, name="second"), "append")
        trial.expect(created=items(2, name="second"))

    def test_merge(self, trial: Trial) -> None:
        """A plan writes nothing. Then a change, a null, a new column and a hard delete."""
        rows = [{**row, "note": "a note", "gone": False} for row in items(1, 2, 3, 4, 5)]
        trial.require(trial.plan(rows).created == len(rows), "The plan miscounts the new rows.")
        trial.expect()
        trial.load(rows)
        trial.expect(created=rows)
        changed = [rows[1] | {"name": "second"}, rows[2] | {"note": None}]
        trial.load([rows[0], *changed, rows[4] | {"gone": True}, *items(6)])
        trial.expect(created=items(6), updated=changed, deleted=rows[4:])
        trial.require(trial.plugin.sent == 3 + trial.deletes, "An unchanged row was sent again.")
        # Alone, because a payload may spell out nulls, and a new column then changes every row's.
        wider = [rows[3] | {"whole": 7}]
        trial.load(wider)
        trial.expect(updated=wider)

    def test_replace(self, trial: Trial) -> None:
        """The target mirrors the load, and keys that look alike stay apart."""
        trial.load(items(*KEYS), "replace")
        trial.expect(created=items(*KEYS))
        kept, changed = items(*KEYS[1::3]), items(*KEYS[2::3], name="second")
        trial.load(kept + changed + items("new"), "replace")
        trial.expect(created=items("new"), updated=changed, deleted=items(*KEYS[::3]))

    def test_awkward_values(self, trial: Trial) -> None:
        """Each value arrives as it is or is rejected, and one that has arrived costs no more."""
        rows = value_rows()
        refused = trial.load(rows, on_reject="warn").tables[trial.table].rejected_rows
        ordinary = [str(row) for row in refused if row.key["id"] in ORDINARY]
        trial.require(not ordinary, "An ordinary row was rejected.", *ordinary)
        rejected = {row.key["id"] for row in refused}
        trial.expect(created=[row for row in rows if row["id"] not in rejected])
        again = trial.load(rows, on_reject="warn")
        trial.require(
            again.unchanged == len(rows) - len(rejected),
            "The same rows were written again. Is `map_row` pure, and does `find` keep markers?",
        )

    def test_faults(self, trial: Trial) -> None:
        """Creates, updates and deletes meet throttles, lost requests and lost responses."""
        _churn(trial, 0, lambda rows: trial.load(rows, script=_MISHAPS * 8, **trial.in_pairs))
        if emulator := trial.service.emulator:

            def load(rows: list[Row]) -> None:
                with wire.flaky(emulator, trial.plugin.played):
                    trial.load(rows, **trial.in_pairs)

            trial.plugin.played.clear()
            _churn(trial, 100, load)

    def test_outage(self, trial: Trial) -> None:
        """The run fails after the core's attempts and no others, and the next one finishes it."""
        trial.load(items(1))
        rows = items(2, 3)
        once: dict[str, Any] = {"batch_size": 1, "concurrency": 1, "max_attempts": 1}
        if emulator := trial.service.emulator:
            with wire.down(emulator):
                failure = _failure(lambda: trial.load(rows, **once))
            trial.require(
                len(emulator.writes) <= 1,
                f"One attempt made {len(emulator.writes)} writes. Switch the SDK's retries off.",
            )
        else:
            lost = [Accident.LOST_REQUEST]
            failure = _failure(lambda: trial.load(rows, script=lost, **once))
        trial.require(failure, "The service was down, and the run did not fail.")
        trial.require(trial.load(rows).resumed, "The load was not left pending.")
        trial.expect(created=items(1, 2, 3))

    def test_kills(self, trial: Trial) -> None:
        """One load gets kill -9 after a send, within one and before one, and still ends right."""
        trial.load(items(1, 2, 3))
        trial.expect(created=items(1, 2, 3))
        new, changed = items(*range(4, 10)), items(1, 2, name="second")
        # A repeated update is harmless anywhere, so each batch that is hit starts with a create.
        rows = [new[0], changed[0], new[1], changed[1], *new[2:]]
        for accident in (Accident.KILL_AFTER, Accident.KILL_MIDWAY, Accident.KILL_BEFORE):
            trial.kill(rows, "replace", accident)
        trial.load(rows, "replace", **trial.in_pairs)
        trial.expect(created=new, updated=changed, deleted=items(3), may_repeat=_repeats(trial))

    def test_lost_ledger(self, trial: Trial) -> None:
        """Markers rebuild it, receipts notice its loss, and any other sink sends again."""
        rows = items(*KEYS)
        trial.load(rows)
        trial.expect(created=rows)
        trial.lose_disk()
        if trial.guarantee == "markers":
            _recover_from_markers(trial, rows)
        elif trial.guarantee == "receipts":
            failure = _failure(lambda: trial.load(rows))
            trial.require("resync" in failure, "The run did not stop and name `resync`.", failure)
            trial.expect()
            trial.load(rows, resync=True)
            trial.expect(updated=rows)
        else:
            trial.load(rows + items("new"))
            trial.expect(created=items("new"), may_repeat=True)


def _churn(trial: Trial, start: int, load: Callable[[list[Row]], object]) -> None:
    """Create some rows, then update half and delete half."""
    ids = range(start, start + 12)
    load(items(*ids))
    trial.expect(created=items(*ids), may_repeat=_repeats(trial))
    changed, gone = items(*ids[:6], name="second"), items(*ids[6:])
    load(changed + [row | {"gone": True} for row in gone])
    trial.expect(updated=changed, deleted=gone, may_repeat=_repeats(trial))


def _recover_from_markers(trial: Trial, rows: list[Row]) -> None:
    changed = items(*KEYS[:2], name="second")
    rows = changed + rows[2:]
    trial.load(rows + items("new"))
    trial.expect(created=items("new"), updated=changed)
    trial.require(trial.plugin.sent == 3, "Rows that the target has were sent again.")
    if trial.plugin.has("scan") or trial.plugin.has("history"):
        trial.lose_disk()
        trial.load(rows, "replace")
        trial.expect(deleted=items("new"))


def _repeats(trial: Trial) -> bool:
    return trial.guarantee == "at least once"


def _failure(run: Callable[[], object]) -> str:
    """Why the run failed. Empty if it did not."""
    try:
        run()
    except PipelineStepFailed as error:
        return str(error.exception)
    return ""
