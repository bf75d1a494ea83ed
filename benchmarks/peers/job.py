"""What a contender is asked to do. Contenders' processes import this, so it must stay light."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.peers.rows import Row


@dataclass(frozen=True)
class Job:
    service: str
    address: dict[str, str]
    scale: float
    pace: float
    settle_seconds: float
    expects_bad_rows: bool
    """A warning that lets the peers give up batches where a batch fails as a whole."""


Stage = Callable[[list[Row]], list[str]]
"""Puts rows in the source, and returns the command that syncs them."""


@dataclass(frozen=True)
class Contender:
    name: str
    deploy: Callable[[Job, Path], AbstractContextManager[Stage]]
    """Sets up a sync that has never run, in a folder that is its home and working directory."""


def script(name: str, module: str) -> Contender:
    """A contender that is a module of this package, and starts with `received()`."""

    @contextmanager
    def deploy(job: Job, folder: Path) -> Iterator[Stage]:
        def stage(rows: list[Row]) -> list[str]:
            (folder / "job.json").write_text(json.dumps([asdict(job), rows]))
            return [sys.executable, "-m", f"{__package__}.{module}"]

        yield stage

    return Contender(name, deploy)


def received() -> tuple[Job, list[Row]]:
    job, rows = json.loads(Path("job.json").read_text())
    return Job(**job), rows
