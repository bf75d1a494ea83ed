"""Send a batch, and account for each of its changes by what the service answers."""

import time
from functools import partial
from itertools import groupby
from typing import Any

from dlt_sinks import Batch, Change, Fatal, Record, Rejected, Retry, SinkError, Uncertain
from dlt_sinks.values import as_text
from dlt_sinks_rest.client import Call
from dlt_sinks_rest.config import Job, Results, Write
from dlt_sinks_rest.replies import Missing, Reply, text_at, values_at
from dlt_sinks_rest.target import Target
from dlt_sinks_rest.templates import filled

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 1


def send(batch: Batch, target: Target) -> None:
    # An upsert, or a request for each change, keeps the order of the source.
    in_order = target.config.upsert or not target.config.has_batches
    ordered = batch if in_order else sorted(batch, key=lambda change: (change.op, change.release))
    for _, group in groupby(ordered, lambda change: id(target.write_for(change))):
        changes = list(group)
        if (write := target.write_for(changes[0])) is None:
            for change in changes:
                batch.reject(change, f"its record needs the request `{change.op}`. Set that")
        else:
            for part in [changes] if write.is_batch else [[change] for change in changes]:
                _Write(batch, target, write, part).send()


class _Write:
    """One request, and the changes in it."""

    def __init__(self, batch: Batch, target: Target, write: Write, changes: list[Change]) -> None:
        self._batch, self._target, self._write, self._changes = batch, target, write, changes
        self._config = target.config
        self._has_arrived = False

    def send(self) -> None:
        target, changes = self._target, self._changes
        try:
            call = target.call(self._write, changes)
            target.records.is_stale = True
            first = reply = target.client.write(call, self._config.rules, self._classify)
            if self._write.wait and reply.response.ok:
                reply = self._wait_for_job(self._write.wait, reply)
        except (Missing, Rejected) as error:
            if len(changes) == 1:
                return self._fail(changes[0], error)
            for half in (changes[: len(changes) // 2], changes[len(changes) // 2 :]):
                _Write(self._batch, target, self._write, half).send()
            return None
        self._settle(first if self._has_id(first) else reply)
        if self._config.listing and self._has_arrived and changes[0].op != "delete":
            target.records.check_markers_show()
        return None

    def _has_id(self, reply: Reply) -> bool:
        """Whether the answer to a single write has its record's id, and not only its job's."""
        write = self._write
        if write.is_batch or not write.wait or write.id_path == write.wait.job:
            return False
        return bool(values_at(write.id_path, reply.data))

    def _classify(self, reply: Reply) -> bool:
        """Raise for an answer whose meaning depends on the request: 207, 404 or 409.

        Return True to accept a refusal that names its bad rows, since the others may have arrived.
        """
        answer, where = f"{reply.source} answered {reply.status}", self._write.results
        if reply.status == 207 and not where:
            raise Fatal(f"{answer}, so some rows may have failed. Say where with `results`.")
        if where and reply.status in (400, 409, 422):
            items = self._results(where, reply).values()
            if any(any(values_at(where.error, item)) for item in items):
                return True
        if reply.status == 409:
            # Under an idempotency key, it is the first attempt that is still at work.
            is_retry = "delivery_id" in self._write.names
            raise Uncertain(answer) if is_retry else Rejected(f"{answer}: {reply.detail()}")
        if (
            reply.status == 404
            and self._changes[0].op != "create"
            and self._write is not self._config.upsert
        ):
            # Taken for a missing record, a wrong path would double records, or delete none.
            if self._config.listing:
                raise Uncertain(f"{answer}. If `list` has the record, check the request's `path`")
            raise Fatal(
                f"{answer}. If the `path` is right, the record is gone: say so with the rule "
                "{'status': 404, 'then': 'missing'} in `errors`."
            )
        return False

    def _wait_for_job(self, job: Job, reply: Reply) -> Reply:
        """Wait for the job that `reply` names, and return the answer that says it is done."""
        target, pause, deadline = self._target, _FIRST_POLL_SECONDS, time.monotonic() + job.seconds
        if (job_id := text_at(job.job, reply.data)) is None:
            raise Fatal(
                f"{reply.source} answered with nothing at {job.job!r}. Check `job` in `wait`."
            )
        call = Call.of(job, {"job": job_id, "table": target.table.name}.get)
        while time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)
            try:
                reply = target.client.read(call, ())
            except (Rejected, Missing) as error:  # it is the question that was refused
                raise Fatal(f"{error} Check the request in `wait`.") from None
            if (status := text_at(job.status, reply.data)) is None:
                raise Fatal(
                    f"{reply.source} has nothing at {job.status!r}. Check `status` in `wait`."
                )
            if status in map(as_text, job.done):
                return reply
            if status in map(as_text, job.failed):
                raise reply.rule_error(self._config.rules) or self._job_error(
                    reply.detail(job.error)
                )
        raise Fatal(
            f"the job {job_id} did not end within {job.seconds:g} seconds. Run again once it has "
            "ended, and raise `seconds` in `wait`."
        )

    def _job_error(self, reason: str) -> SinkError:
        """Return the error for a failed job: `Rejected` if its rows can be sent again, or `Fatal`.

        A job that creates several records may have made some, which would then be duplicated.
        """
        is_safe = (
            len(self._changes) == 1 or self._config.upsert or self._write is not self._config.create
        )
        if is_safe:
            return Rejected(f"its job failed: {reason}")
        return Fatal(
            f"a job failed ({reason}), and may have made some records. If such a job makes none, "
            "add a rule to `errors` that rejects."
        )

    def _settle(self, reply: Reply) -> None:
        write, arrived, pending = self._write, {}, None
        results = self._results(write.results, reply) if write.results else None
        if results is not None and not any(one is not None for one in results.values()):
            raise Fatal(f"{reply.source} gave no result for any row. Check `results`.")
        for change in self._changes:
            result = reply.data if results is None else results.get(change)
            error = None if results is None else self._item_error(reply, result)
            if isinstance(error, Missing | Rejected):
                self._fail(change, error)
            elif error:
                pending = pending if pending and not isinstance(pending, Retry) else error
            else:
                arrived[change] = self._id_of(change, result)
        self._confirm(arrived)
        if write.id and None in arrived.values() and self._changes[0].op == "create":
            raise Fatal(f"{reply.source} answered with nothing at {write.id!r}. Check its `id`.")
        if pending:
            raise pending

    def _results(self, where: Results, reply: Reply) -> dict[Change, Any]:
        """Return each change's own part of a reply: by its trace id, or else by position."""
        found = values_at(where.items, reply.data)
        items = [item for one in found for item in (one if isinstance(one, list) else [one])]
        if not where.trace:
            return (
                dict(zip(self._changes, items, strict=True))
                if len(items) == len(self._changes)
                else {}
            )
        by_trace = {as_text(id_): item for item in items for id_ in values_at(where.trace, item)}
        return {change: by_trace.get(change.delivery_id) for change in self._changes}

    def _item_error(self, reply: Reply, item: Any) -> SinkError | None:
        if item is None:
            return Uncertain(f"{reply.source} gave no result for a row. Check `results`")
        path = self._write.results.error if self._write.results else None
        if any(values_at(path, item)):
            return reply.rule_error(self._config.rules, item) or Rejected(reply.detail(path, item))
        is_made = values_at(self._write.id_path, item)
        if not (reply.response.ok or is_made):  # the batch may have failed as a whole
            return Uncertain(f"{reply.source} answered {reply.status} for other rows")
        return reply.rule_error(self._config.rules, item)

    def _id_of(self, change: Change, result: Any) -> str | None:
        if name := self._write.id_placeholder:  # the usual case, and quicker
            return as_text(self._target.value(change, name, {}))
        if self._write.has_own_id:
            return as_text(filled(self._write.id, partial(self._target.value, change, listed={})))
        return text_at(self._write.id_path, result)

    def _confirm(self, arrived: dict[Change, str | None]) -> None:
        self._batch.confirm_many(arrived)
        self._has_arrived = bool(arrived)
        if markers_in := self._config.markers_in:  # a later write in this run keeps the text
            self._target.records.note(
                Record(id_ or c.remote_id, c.sync_key, c.sync_hash, row=c.payload)
                for c, id_ in arrived.items()
                if markers_in in (c.payload or ()) and (id_ or c.remote_id)
            )

    def _fail(self, change: Change, error: SinkError) -> None:
        if isinstance(error, Rejected):
            self._batch.reject(change, error.reason, error.column)
        elif change.op == "create":
            raise Fatal(f"{error} Check where records are made.")
        else:
            self._batch.missing(change)
