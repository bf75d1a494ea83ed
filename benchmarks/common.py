"""What every benchmark needs."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any


@contextmanager
def empty_disk() -> Iterator[str]:
    """Keep dlt's working directory and the ledger in a folder that is removed afterwards."""
    with TemporaryDirectory() as folder:
        os.environ.update(DLT_DATA_DIR=folder, DLT_LOCAL_DIR=folder)
        yield folder


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def in_own_process(module: str, *arguments: object) -> Any:
    """Run `module --one ...`, whose last line is JSON, so that peaks of memory stay apart."""
    command = [sys.executable, "-m", module, "--one", *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])
