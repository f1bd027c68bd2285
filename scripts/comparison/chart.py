"""The chart of the scheduling rows: a panel for each count of workers, and a scale for each row."""

from .catalog import SCHEDULING, WORKERS
from .results import Results
from .tables import number

NAMES = SCHEDULING["tasks"] + SCHEDULING["sync"] + SCHEDULING["sockets"]
COLOURS = {"weft": "#0b6bcb", "Tokio": "#e69f00", "Go": "#8c959f"}
LEFT, TOP, PANEL, LONGEST_BAR, BAR, ROW = 90, 78, 340, 270, 13, 52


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


def draw(results: Results) -> str:
    names = [name for name in NAMES if any(f"{name}/{n}" in results.samples for n in WORKERS)]
    width, height = LEFT + PANEL * len(WORKERS), TOP + ROW * len(names)
    title, bold = "Nanoseconds per operation: shorter is better", 'font-weight="bold"'
    parts = [f"<title>{title}</title>", box(0, 0, width, height, "#ffffff"),
             text(16, 28, title, f'font-size="16" {bold}')]
    for place, (who, colour) in enumerate(COLOURS.items()):
        x = width - 230 + 75 * place
        parts += [box(x, 17, 12, 12, colour), text(x + 17, 28, who)]
    for place, name in enumerate(names):
        parts.append(text(LEFT - 10, TOP + ROW * place + 23, name, 'text-anchor="end"'))
    for panel, workers in enumerate(WORKERS):
        x = LEFT + PANEL * panel
        parts.append(text(x, TOP - 12, f"{workers} worker{'s' * (workers > 1)}", bold))
        for place, name in enumerate(names):
            parts += bars(results, f"{name}/{workers}", x, TOP + ROW * place)
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        *parts,
        "</svg>\n",
    ])
