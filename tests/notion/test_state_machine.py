"""Random runs, faults and accidents. After each, Notion must hold what DuckDB holds."""

import os
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta, timezone
from itertools import count

import dlt
import pytest
from dlt.pipeline.exceptions import PipelineStepFailed
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from dlt_sinks import sink
from dlt_sinks.testing import CommitLate, Drop, FailAfterCommit, Refuse
from dlt_sinks_notion.emulator import NotionEmulator
from tests.support.releases import DLT

UNIQUE_MERGES = ["upsert", "insert-only", *(["cdc"] if DLT >= (1, 31) else [])]
EXAMPLES = int(os.environ.get("DLT_SINKS_TEST_EXAMPLES", 4))
LAG = 0.15
COLUMNS = {
    "id": {"data_type": "bigint"},
    "text": {"data_type": "text"},
    "size": {"data_type": "bigint"},
    "turn": {"data_type": "bigint", "dedup_sort": "desc"},
    "gone": {"data_type": "bool", "hard_delete": True},
}
GROUP = {"group": {"data_type": "text", "merge_key": True}}
SENT = ("id", "text", "size")
FAULTS = [
    Drop(commit=True),
    Drop(commit=False),
    FailAfterCommit(504),
    CommitLate(LAG / 2),
    Refuse(429, retry_after=0),
    Refuse(409),
    Refuse(401),  # ends the run
    "kill",
]

rows = st.lists(
    st.fixed_dictionaries(
        {"id": st.integers(1, 5), "text": st.sampled_from(["a", "b", None])},
        optional={"size": st.integers(0, 1)},
    ),
    min_size=1,
    max_size=6,
)
troubles = st.tuples(
    st.sampled_from([None, *FAULTS]),
    st.integers(0, 2),
    st.sampled_from([None, "lose_ledger", "wipe_working_dir", "wipe"]),
)


class Sync(RuleBasedStateMachine):
    """`keyed` has a primary key, `plain` none, `grouped` a merge key too, `history` is scd2."""

    def __init__(self, machine):
        super().__init__()
        machine.wipe()
        self.machine = machine
        self.open = ExitStack()
        self.notion = self.open.enter_context(NotionEmulator(read_lag=LAG))
        self.page = self.notion.add_page("Data")
        self.options = {
            **self.notion.options,
            "target": self.page,
            "fields": {name: name for name in SENT},
            "allow_shrink": True,
            "requests_per_second": 1e6,
            "settle_seconds": 2 * LAG,
        }
        folder = machine.root / f"oracle_{self.page}"
        folder.mkdir()
        self.oracle = dlt.pipeline(
            "oracle", str(folder), destination=dlt.destinations.duckdb(str(folder / "db.duckdb"))
        )
        self.tables = set()
        self.turns = count()

    def teardown(self):
        self.open.close()

    @rule(rows=rows, gone=st.sets(st.integers(1, 5), max_size=2), trouble=troubles)
    def merge(self, rows, gone, trouble):
        rows = [{**row, "turn": next(self.turns), "gone": row["id"] in gone} for row in rows]
        self.load("keyed", rows, "merge", trouble, strategy="delete-insert")

    @rule(rows=rows, strategy=st.sampled_from(UNIQUE_MERGES), trouble=troubles)
    def merge_unique_rows(self, rows, strategy, trouble):
        self.load("keyed", unique(rows), "merge", trouble, strategy=strategy)

    @rule(rows=rows, table=st.sampled_from(["keyed", "plain"]), trouble=troubles)
    def replace(self, rows, table, trouble):
        self.load(table, unique(rows) if table == "keyed" else rows, "replace", trouble)

    @rule(rows=rows, trouble=troubles)
    def append_new_versions_twice(self, rows, trouble):
        # Unlike DuckDB we skip a key's repeated rows, so only we get the second run.
        rows = [{**row, "size": 2 + next(self.turns)} for row in rows]
        self.load("keyed", rows, "append", trouble)
        self.notion.reset_log()
        self.machine.run(
            sink("notion", **self.options), rows, "append", "id", "keyed", columns=COLUMNS
        )
        assert self.notion.writes == []

    @rule(rows=rows, trouble=troubles)
    def append_without_a_key(self, rows, trouble):
        # Such rows are known by their load, so extracting them anew is a second append.
        self.load("plain", rows, "append", (*trouble[:2], trouble[2] and "lose_ledger"))

    @rule(rows=rows, trouble=troubles)
    def merge_by_group(self, rows, trouble):
        rows = [{**row, "group": row["text"] or ""} for row in unique(rows)]
        self.load("grouped", rows, "merge", trouble, strategy="delete-insert")

    @rule(rows=rows, trouble=troubles)
    def keep_history(self, rows, trouble):
        boundary = datetime(2024, 1, 1, tzinfo=timezone.utc) + timedelta(days=next(self.turns))
        # dlt's row hash tells a missing value from a null one, and a sink does not.
        rows = [{"size": None, **row} for row in unique(rows)]
        self.load("history", rows, "merge", trouble, strategy="scd2", boundary_timestamp=boundary)

    @precondition(lambda self: "keyed" in self.tables)
    @rule(rows=rows)
    def replace_from_another_machine(self, rows):
        if self.machine.ledger_dir.exists():
            with self.machine.ledger_rolled_back():
                self.load("keyed", unique(rows), "replace", (None, 0, None))
            # Only markers show a stale ledger what it missed, and they take a moment to appear.
            self.notion.read_lag = 0
            self.notion.read_lag = LAG

    @precondition(lambda self: "keyed" in self.tables)
    @rule(id_=st.integers(1, 5))
    def delete_by_hand(self, id_):
        for page, row in self.notion.pages(self.notion.databases(self.page)["keyed"]).items():
            if row["id"] == str(id_):
                self.notion.trash(page)
        with self.oracle.sql_client() as duckdb:
            duckdb.execute_sql("DELETE FROM keyed WHERE id = %s", id_)

    @invariant()
    def notion_holds_what_duckdb_holds(self):
        for table in self.tables:
            validity = ["_dlt_valid_from", "_dlt_valid_to"] * (table == "history")
            days = "".join(
                f", strftime({name} AT TIME ZONE 'UTC', '%Y-%m-%d')" for name in validity
            )
            with self.oracle.sql_client() as duckdb:
                expected = duckdb.execute_sql(f"SELECT id, text, size{days} FROM {table}")
            held = [
                (
                    int(page["id"]),
                    page["text"] or None,
                    page["size"],
                    *(page[name] and str(page[name])[:10] for name in validity),
                )
                for page in self.notion.rows(self.notion.databases(self.page)[table])
            ]
            assert Counter(held) == Counter(expected)

    def load(self, table, rows, disposition, trouble, **strategy):
        fault, writes_before, accident = trouble
        key = "id" if table in ("keyed", "grouped") else None
        self.columns = COLUMNS | (GROUP if table == "grouped" else {})
        how = {"disposition": disposition, **strategy} if strategy else disposition
        arguments = (rows, how, key, table)
        self.oracle.run(
            rows, table_name=table, write_disposition=how, primary_key=key, columns=self.columns
        )
        self.tables.add(table)
        finished = self.attempt(arguments, fault, writes_before)
        if accident:
            getattr(self.machine, accident)()
        if not finished:
            self.machine.run(sink("notion", **self.options), *arguments, columns=self.columns)

    def attempt(self, arguments, fault, writes_before):
        if fault == "kill":
            writes = count()

            def kill(request, moment):
                if request.is_write and moment == "after" and next(writes) == writes_before:
                    process.kill()

            self.notion.on_request = kill
            process = self.machine.start("notion", self.options, *arguments, columns=self.columns)
            process.join()
            self.notion.on_request = None
            return process.exitcode == 0
        if fault:
            self.notion.fail(fault, when=lambda request: request.is_write, skip=writes_before)
        with suppress(PipelineStepFailed):
            self.machine.run(sink("notion", **self.options), *arguments, columns=self.columns)
        self.notion.clear_faults()
        pending = self.machine.is_pending()
        assert not pending or fault == Refuse(401)
        return not pending


def unique(rows):
    return list({row["id"]: row for row in rows}.values())


@pytest.mark.parametrize(
    ("examples", "steps"), [(2, 3), pytest.param(EXAMPLES, 8, marks=pytest.mark.slow)]
)
def test_notion_holds_what_duckdb_holds(machine, examples, steps):
    run_state_machine_as_test(
        lambda: Sync(machine),
        settings=settings(
            max_examples=examples,
            stateful_step_count=steps,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
