"""Two charts: the overheads as bars, and the speed at each count of workers as lines."""

from itertools import groupby

from .compute import speed
from .overheads import EMPTY
from .report import Report, number
from .results import Results
from .rows import WORKERS, Row

COLOURS = {"weft": "#0b6bcb", "Tokio": "#e69f00", "Go": "#8c959f", "oneTBB": "#009e73"}
LEFT, TOP, PANEL, LONGEST_BAR, BAR, ROW = 90, 78, 340, 270, 13, 52
SIDE = 200
BOLD = 'font-weight="bold"'


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{words}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" rx="2" fill="{colour}"/>'


def bars(results: Results, key: str, x: int, y: int) -> list[str]:
    medians = {who: median for who in COLOURS if (median := results.median(key, who))}
    parts = []
    for who, median in medians.items():
        width, top = LONGEST_BAR * median / max(medians.values()), y + BAR * [*COLOURS].index(who)
        parts += [box(x, top, width, BAR - 2, COLOURS[who]),
                  text(x + width + 5, top + BAR - 4, number(median), 'font-size="11"')]
    return parts


def picture(title: str, width: int, height: int, contenders: list[str], parts: list[str]) -> str:
    legend = []
    for place, who in enumerate(contenders):
        x = width - 75 * (len(contenders) - place) - 5
        legend += [box(x, 17, 12, 12, COLOURS[who]), text(x + 17, 28, who)]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{title}</title>", box(0, 0, width, height, "#ffffff"),
        text(16, 28, title, f'font-size="16" {BOLD}'), *legend, *parts, "</svg>\n",
    ])


def overheads(results: Results) -> str:
    """A panel for each count of workers, and a scale for each row."""
    names = [name for name in EMPTY if any(f"{name}/{n}" in results.samples for n in WORKERS)]
    parts = [text(LEFT - 10, TOP + ROW * place + 23, name, 'text-anchor="end"')
             for place, name in enumerate(names)]
    for panel, workers in enumerate(WORKERS):
        x = LEFT + PANEL * panel
        parts.append(text(x, TOP - 12, f"{workers} worker{'s' * (workers > 1)}", BOLD))
        for place, name in enumerate(names):
            parts += bars(results, f"{name}/{workers}", x, TOP + ROW * place)
    return picture("Nanoseconds per operation: shorter is better", LEFT + PANEL * len(WORKERS),
                   TOP + ROW * len(names), ["weft", "Tokio", "Go"], parts)


def polyline(points: list[tuple[float, float]], style: str) -> str:
    places = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{places}" fill="none" {style}/>'


def curves(report: Report, cases: list[Row], left: int) -> list[str]:
    """The dashed line is a speed in proportion to the workers."""
    speeds = {who: [(int(row.case), value) for row in cases if (value := speed(report, row, who))]
              for who in cases[0].contenders}
    most = int(cases[-1].case)
    top = max([most, *(value for points in speeds.values() for _, value in points)])

    def at(workers: float, value: float) -> tuple[float, float]:
        return left + SIDE * workers / most, TOP + SIDE * (1 - value / top)

    parts = [text(left, TOP - 16, cases[0].name.removeprefix("scale-"), BOLD),
             polyline([at(0, top), at(0, 0), at(most, 0)], 'stroke="#1f2328"'),
             polyline([at(0, 0), at(most, most)], 'stroke="#d0d7de" stroke-dasharray="4"'),
             text(left + SIDE / 2, TOP + SIDE + 34, "workers", 'text-anchor="middle"')]
    for workers in (int(row.case) for row in cases if int(row.case) * 8 >= most):
        x, y = at(workers, workers)
        parts += [text(x, TOP + SIDE + 16, str(workers), 'text-anchor="middle"'),
                  text(left - 6, y + 4, f"{workers}x", 'text-anchor="end"')]
    return parts + [polyline([at(*point) for point in points],
                             f'stroke="{COLOURS[who]}" stroke-width="2"')
                    for who, points in reversed(speeds.items())]


def scaling(results: Results, rows: list[Row]) -> str:
    measured = [row for row in rows if row.section == "scaling" and row.key in results.samples]
    panels = [list(cases) for _, cases in groupby(measured, lambda row: row.name)]
    parts = [part for place, cases in enumerate(panels)
             for part in curves(Report(results), cases, 56 + (SIDE + 60) * place)]
    return picture("Speed over weft's on one worker: higher is better", 3 * (SIDE + 60) + 20,
                   TOP + SIDE + 46, list(COLOURS), parts)
