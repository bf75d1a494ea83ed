"""Run the sync in a thread, so that this one is free for signals and dlt's progress."""

import threading
from collections.abc import Callable

from dlt.common.runtime import signals
from dlt.common.runtime.collector_base import Collector

from dlt_sinks.sync import Progress

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 2


def watched(sync: Callable[[], None], progress: Progress, collector: Collector) -> None:
    failures: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        try:
            sync()
        except BaseException as error:
            failures.append(error)
        finally:
            done.set()

    shown: dict[str, int] = {}
    threading.Thread(target=run, name="dlt-sinks", daemon=True).start()
    try:
        while not done.wait(_POLL_SECONDS):
            signals.raise_if_signalled()
            _show(progress, shown, collector)
    except BaseException:
        # A request that hangs is left behind. Its intent is open, so the next run settles it.
        progress.stop.set()
        done.wait(_GRACE_SECONDS)
        raise
    _show(progress, shown, collector)
    if failures:
        raise failures[0]


def _show(progress: Progress, shown: dict[str, int], collector: Collector) -> None:
    for name, total in list(progress.to_send.items()):
        table = progress.tables[name]
        sent = table.created + table.updated + table.deleted
        if (total or sent) and sent != shown.get(name):
            collector.update(f"{name} rows", inc=sent - shown.get(name, 0), total=total)
            shown[name] = sent
