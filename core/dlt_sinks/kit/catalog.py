"""The installed sinks, each described by another process, which it may crash or hang."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path
from tempfile import TemporaryDirectory

from dlt_sinks.kit.inspection import OptionInfo, SinkInfo
from dlt_sinks.plugin import installed

# With our own path, so that a kafka.py in the working directory is not imported.
_CHILD = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from dlt_sinks.kit.inspection import main; main(*sys.argv[1:3])"
)


def list_sinks(timeout: float = 30) -> list[SinkInfo]:
    """Every installed sink, by name. One that is broken, or takes longer, has an `error`."""
    entries = [entry for _, entry in sorted(installed().items())]
    with ThreadPoolExecutor(max(os.cpu_count() or 1, 2)) as pool:
        return list(pool.map(lambda entry: _described(entry, timeout), entries))


def _described(entry: EntryPoint, timeout: float) -> SinkInfo:
    found = _ask(entry.name, timeout)
    return (
        replace(found, package=entry.dist.name, version=entry.dist.version) if entry.dist else found
    )


def _ask(name: str, timeout: float) -> SinkInfo:
    with TemporaryDirectory() as directory:
        answer, nothing = Path(directory, "answer.json"), subprocess.DEVNULL
        command = [sys.executable, "-c", _CHILD, name, str(answer), *sys.path]
        try:
            child = subprocess.run(
                command, stdin=nothing, stdout=nothing, stderr=nothing, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return SinkInfo(name=name, error=f"it did not load within {timeout:g} seconds.")
        if child.returncode or not answer.exists():
            problem = f"loading it ended the process, with status {child.returncode}."
            return SinkInfo(name=name, error=f"{problem} Upgrade or reinstall its package.")
        found = json.loads(answer.read_text("utf-8"))
    return SinkInfo(**found | {"options": [OptionInfo(**one) for one in found["options"]]})
