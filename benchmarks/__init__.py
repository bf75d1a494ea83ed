"""Run each as a module, from the project's root: `uv run python -m benchmarks.memory`."""

import os

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
