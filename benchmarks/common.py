"""What every benchmark needs."""

import json
import os
import re
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any


@contextmanager
def empty_disk() -> Iterator[str]:
    """Keep dlt's working directory and the ledger in a folder that is removed afterwards."""
    with TemporaryDirectory() as folder:
        os.environ.update(DLT_DATA_DIR=folder, DLT_LOCAL_DIR=folder)
        yield folder


def peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, that figure starts at the peak of the parent process.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def in_own_process(module: str, *arguments: object) -> Any:
    """Run `module --one ...`, whose last line is JSON, so that peaks of memory stay apart."""
    command = [sys.executable, "-m", module, "--one", *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])
