"""Time every source into every sink through the command line, and list the worst gap first.

A figure is the CPU time of a whole process. With no options, it takes about 15 CPU minutes.
"""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.routes.route import Route, Timing, measure, start_up
from benchmarks.routes.shapes import SHAPES
from benchmarks.routes.sources import MOST_ROWS, SOURCES, Sources
from benchmarks.routes.targets import OPERATIONS, READ_NO_SOURCE, SINKS, Servers


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.routes", description=__doc__)
    subsets = {"sources": SOURCES, "sinks": SINKS, "shapes": SHAPES, "operations": OPERATIONS}
    for name, choices in subsets.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    parser.set_defaults(shapes=["european"])
    sizes = "each is cut to the most that its source and sink are given"
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 10_000], help=sizes)
    parser.add_argument("--rounds", type=int, default=1, help="the median is shown")
    parser.add_argument(
        "--profiles", type=Path, help="a folder for cProfile's files; slows the sink"
    )
    parser.add_argument("--start-up", action="store_true", help="time only a sync of two rows")
    return parser.parse_args()


def routes(chosen: argparse.Namespace) -> list[Route]:
    found = (
        Route(source, sink, shape, min(rows, SINKS[sink].most_rows, MOST_ROWS.get(source, rows)))
        for sink, source, shape, rows in product(
            chosen.sinks, chosen.sources, chosen.shapes, chosen.rows
        )
    )
    return list(dict.fromkeys(found))


def operations(route: Route, chosen: argparse.Namespace) -> list[str]:
    """Return the operations to time. Those that read no source are timed for the first one only."""
    is_first = route.source == chosen.sources[0]
    return [name for name in chosen.operations if is_first or name not in READ_NO_SOURCE]


def line(rounds: list[Timing]) -> tuple[float, str]:
    """Return the speed beside the script, and the table's line."""
    (source, sink, shape, rows), operation, _, _ = rounds[0]
    ours = median(one.ours.seconds for one in rounds)
    by_hand = median(one.by_hand.seconds for one in rounds)
    peak = max(one.ours.megabytes for one in rounds)
    cells = f"{source} | {sink} | {shape} | {rows:,} | {operation} | {ours:.2f} | {by_hand:.2f}"
    return by_hand / ours, f"| {cells} | {by_hand / ours:.2f} | {peak:.0f} |"


def summary(timings: list[list[Timing]]) -> Iterator[str]:
    """Yield a table with the lowest speed of any source, for each sink, size and operation."""
    speeds = defaultdict(lambda: defaultdict(list))
    for rounds in timings:
        route, operation, _, _ = rounds[0]
        speeds[route.sink, route.rows][operation].append(line(rounds)[0])
    yield f"| Sink | Rows | {' | '.join(OPERATIONS)} |"
    yield "|---|--:|" + "--:|" * len(OPERATIONS)
    for (sink, rows), found in speeds.items():
        cells = (f"{min(found[name]):.2f}" if name in found else "" for name in OPERATIONS)
        yield f"| {sink} | {rows:,} | {' | '.join(cells)} |"


def main(chosen: argparse.Namespace) -> None:
    if chosen.start_up:
        (_, floor), (_, sync) = start_up(max(chosen.rounds, 5))
        print(
            f"import dlt: {floor:.2f} s. Unchanged sync: {sync:.2f} s, or {sync / floor:.1f} times."
        )
        return
    timings = defaultdict(list)
    profiles = chosen.profiles and chosen.profiles.resolve()
    with TemporaryDirectory() as folder, ExitStack() as stack:
        sources, servers = Sources(Path(folder), stack), Servers(stack)
        for route, _ in product(routes(chosen), range(chosen.rounds)):
            for timing in measure(route, operations(route, chosen), sources, servers, profiles):
                timings[route, timing.operation].append(timing)
                print(line([timing])[1], file=sys.stderr, flush=True)
    print("| Source | Sink | Shape | Rows | Operation | CPU s | By hand | Speed | Peak MB |")
    print("|---|---|---|--:|---|--:|--:|--:|--:|")
    for _, text in sorted(map(line, timings.values())):
        print(text)
    print("\nThe lowest speed of any source and shape:\n")
    print(*summary(list(timings.values())), sep="\n")
    print(f"\nLoad average {os.getloadavg()[1]:.1f}, on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(arguments())
