"""Results as Markdown."""

from collections.abc import Callable, Iterable
from dataclasses import asdict

from benchmarks.peers.scenarios import Results, axes
from benchmarks.peers.trial import Result

MEASURES: dict[str, Callable[[Result], float]] = {
    "Wrong records": lambda result: result.damage.total,
    "Requests": lambda result: result.requests,
    "Seconds": lambda result: result.seconds,
}


def total(results: Results, measure: str, scenario: str, contender: str) -> float:
    """Over all services."""
    services, _, _ = axes(results)
    return sum(MEASURES[measure](results[service, scenario, contender]) for service in services)


def markdown(results: Results, sizes: dict[str, int]) -> str:
    services, scenarios, contenders = axes(results)
    head = ["Scenario", "Contender", "Doubled", "Missing", "Stale", "Left behind"]
    head += ["Writes", "Reads", "Seconds", "CPU seconds"]
    parts = []
    for service in services:
        lines = [
            ["" if n else scenario, name, *_cells(results[service, scenario, name])]
            for scenario in scenarios
            for n, name in enumerate(contenders)
        ]
        parts.append(f"### {service.title()}, {sizes[service]} rows\n\n{_table(head, lines)}")
    throttled = sum(result.throttled for result in results.values())
    return "\n\n".join([_summary(results), *parts, f"Requests answered with 429: {throttled}."])


def _summary(results: Results) -> str:
    _, scenarios, contenders = axes(results)
    lines = []
    for scenario in scenarios:
        figures = ([total(results, m, scenario, name) for m in MEASURES] for name in contenders)
        cells = (f"{_harm(wrong)} / {sent} / {seconds:.1f}" for wrong, sent, seconds in figures)
        lines.append([scenario, *cells])
    table = _table(["Scenario", *contenders], lines, words=1)
    return f"### All services together\n\nWrong records / requests / seconds.\n\n{table}"


def _cells(result: Result) -> list[str]:
    harms = map(_harm, asdict(result.damage).values())
    times = (f"{seconds:.1f}" for seconds in (result.seconds, result.cpu_seconds))
    return [*harms, str(result.writes), str(result.reads), *times]


def _harm(count: float) -> str:
    return f"**{count}**" if count else "0"


def _table(head: list[str], lines: Iterable[list[str]], words: int = 2) -> str:
    """The first `words` columns are text, and the rest are aligned as numbers."""
    rule = ["---"] * words + ["--:"] * (len(head) - words)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *lines])
