"""Results as an SVG: a panel for each measure, and in it a bar for each contender and scenario."""

from collections.abc import Iterator

from benchmarks.peers.scenarios import Results, axes
from benchmarks.peers.tables import MEASURES, total

# Middle tones on no background, so that one file reads on a light page and on a dark one.
INK = "#747e8a"
COLOURS = ("#2f81f7", "#d97706", "#a0629f")

LEFT, TOP, PANEL, LONGEST = 130, 84, 240, 185
BAR, GAP = 13, 16


def svg(results: Results, caption: str) -> str:
    _, scenarios, contenders = axes(results)
    group = BAR * len(contenders) + GAP
    width, height = LEFT + PANEL * len(MEASURES), TOP + group * len(scenarios) + 22
    shapes = list(_legend(contenders))
    for n, scenario in enumerate(scenarios):
        y = TOP + n * group
        shapes.append(_box(0, y - GAP / 2, width, 1, INK, opacity=0.25))
        shapes.append(_text(8, y + (group - GAP) / 2 + 4, scenario, size=13))
    for n, measure in enumerate(MEASURES):
        shapes += _panel(results, measure, LEFT + n * PANEL, group)
    shapes.append(_text(8, height - 8, caption, size=12))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif">',
            f"<title>{', '.join(MEASURES)} for {', '.join(contenders)}</title>",
            *shapes,
            "</svg>\n",
        ]
    )


def _legend(contenders: list[str]) -> Iterator[str]:
    x = 8
    for name, colour in zip(contenders, COLOURS, strict=False):
        yield _box(x, 13, 12, 12, colour)
        yield _text(x + 17, 24, name, size=13, colour=colour)
        x += 36 + 7 * len(name)


def _panel(results: Results, measure: str, x: int, group: int) -> Iterator[str]:
    _, scenarios, contenders = axes(results)
    values = [[total(results, measure, one, name) for name in contenders] for one in scenarios]
    most = max(map(max, values)) or 1
    yield _text(x, TOP - 20, measure, size=14, bold=True)
    for row, bars in enumerate(values):
        for n, value in enumerate(bars):
            y, length = TOP + row * group + n * BAR, max(1, LONGEST * value / most)
            label = f"{value:.1f}" if isinstance(value, float) else str(value)
            yield _box(x, y, length, BAR - 2, COLOURS[n])
            yield _text(x + length + 5, y + BAR - 3, label, size=12, colour=COLOURS[n])


def _box(x: float, y: float, width: float, height: float, colour: str, opacity: float = 1) -> str:
    place = f'x="{x:g}" y="{y:g}" width="{width:.1f}" height="{height:g}"'
    return f'<rect {place} fill="{colour}" opacity="{opacity}"/>'


def _text(x: float, y: float, words: str, size: int, colour: str = INK, bold: bool = False) -> str:
    font = f'font-size="{size}" font-weight="{"bold" if bold else "normal"}"'
    return f'<text x="{x:.1f}" y="{y:g}" {font} fill="{colour}">{words}</text>'
