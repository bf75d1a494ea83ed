"""The real tables, which are kept outside the project."""

import csv
import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("DLT_SINKS_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


def unavailable(reason):
    """Skip on a user's machine, and fail in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def rfam_path(table):
    path = DATA / f"rfam_{table}.tsv"
    if not path.exists():
        unavailable(f"{path} is missing. Set DLT_SINKS_TEST_DATA to the folder that has it.")
    return path


def rfam(table):
    """Rfam's `families` or `clans` (EMBL-EBI, CC0), with the counts as numbers."""
    with rfam_path(table).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    numbers = ("seed_count", "full_count", "length")
    return [{k: int(v) if k in numbers else v for k, v in row.items()} for row in rows]
