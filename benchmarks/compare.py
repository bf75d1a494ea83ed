"""dlt-sinks beside a hand-written dlt destination and drt, on the emulators.

docs/comparison.md gives the method.
"""

import argparse
import os
import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from itertools import product
from pathlib import Path

from benchmarks.peers import chart, scenarios, tables
from benchmarks.peers.job import Contender, script
from benchmarks.peers.scenarios import Results

DOCS = Path(__file__).parents[1] / "docs"
BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"

SIZES = {"notion": 100, "airtable": 200, "slack": 30}
ON_DLT = [script("dlt-sinks", "sinks"), script("hand-written", "handwritten")]


def compare(
    contenders: list[Contender], sizes: dict[str, int], scale: float, jobs: int = 1
) -> Results:
    def play(pair: tuple[str, Contender]) -> Results:
        service, contender = pair
        print(f"{service}: {contender.name}", file=sys.stderr)
        scenarios.warm_up(contender, service)
        played = scenarios.play(contender, service, sizes[service], scale)
        return {(service, scenario, contender.name): result for scenario, result in played}

    with ThreadPoolExecutor(jobs) as pool:
        parts = pool.map(play, product(sizes, contenders))
        return {key: result for part in parts for key, result in part.items()}


def write(text: str, picture: str) -> None:
    page = DOCS / "comparison.md"
    before, rest = page.read_text().split(BEGIN)
    _, after = rest.split(END)
    page.write_text(f"{before}{BEGIN}\n\n{text}\n\n{END}{after}")
    (DOCS / "images" / "compare.svg").write_text(picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=5, help="how much faster the services are")
    parser.add_argument("--jobs", type=int, default=1, help="syncs at once; above 1 spoils times")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--write", action="store_true", help="update the docs' tables and chart")
    either.add_argument("--without-drt", action="store_true", help="install nothing")
    options = parser.parse_args()

    began = time.perf_counter()
    contenders, versions = list(ON_DLT), f"dlt {version('dlt')}"
    with ExitStack() as stack:
        if not options.without_drt:
            from benchmarks.peers import drt_core  # needs PostgreSQL's driver

            contenders.append(stack.enter_context(drt_core.installed()))
            versions += f", drt-core {drt_core.VERSION}"
        results = compare(contenders, SIZES, options.scale, options.jobs)

    speed = f"at {options.scale:g} times the real limits"
    text = (
        f"One run {speed}, with `--jobs {options.jobs}`, "
        f"which took {(time.perf_counter() - began) / 60:.1f} minutes.\n"
        f"{versions}, Python {platform.python_version()}, {platform.system()} on "
        f"{os.cpu_count()} {platform.machine()} cores, load average {os.getloadavg()[1]:.1f}."
        f"\n\n{tables.markdown(results, SIZES)}"
    )
    print(text)
    if options.write:
        rows = ", ".join(f"{size} to {service.title()}" for service, size in SIZES.items())
        write(text, chart.svg(results, f"Lower is better. Rows: {rows}; emulators {speed}."))


if __name__ == "__main__":
    main()
