"""Draws docs/speed.svg from the result tables in docs/performance.md. Run it as `python -m bench.chart`."""

import re
from xml.sax.saxutils import escape

from harness import ROOT

# The labels, in the first column of the result tables, of the comparisons to draw.
COMPARISONS = [
    "ORC zlib encoder / ORC C++",
    "Text encoder / pyarrow CSV",
    "Stand-in to Parquet / odbc2parquet",
    "PostgreSQL to ORC / Spark",
    "TPT rows to ORC on one core / Hive's SerDe and Java ORC",
    "Export of parquet / odbc2parquet",
    "Export of orc / odbc2parquet",
]
COLOUR_BY_TABLE = {"lineitem": "#1f6fb2", "wide": "#e08a1e"}

# Dimensions in pixels.
LEFT_MARGIN = 370
TOP_MARGIN = 34
WIDTH_PER_SPEEDUP = 48
GROUP_HEIGHT = 38
CHART_HEIGHT = TOP_MARGIN + GROUP_HEIGHT * len(COMPARISONS)

# The speedup for each pair of a comparison's label and a table's name.
type Speedups = dict[tuple[str, str], float]


def parse_speedups(page: str) -> Speedups:
    """Returns the speedup in each table row of `page` that reports one."""
    matches = re.findall(r"\| (.+?) \| (\w+) \|.*\| ([\d.]+)× faster", page)
    return {(label, table_name): float(speedup) for label, table_name, speedup in matches}


def format_text(x: float, y: float, text: str, attributes: str = "") -> str:
    """Returns an SVG element that displays `text` at (`x`, `y`)."""
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{escape(text)}</text>'


def format_chart(speedups: Speedups) -> str:
    """Returns an SVG bar chart with one group for each comparison, and in it one bar for each table."""
    font = 'font-family="sans-serif" font-size="12"'
    title = "Times as fast as the peer, on two cores"
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{CHART_HEIGHT}" {font}>',
        '<rect width="100%" height="100%" fill="white"/>',
        format_text(LEFT_MARGIN - 8, 18, title, 'text-anchor="end" font-weight="bold"'),
    ]

    for table_index, (table_name, colour) in enumerate(COLOUR_BY_TABLE.items()):
        elements.append(format_text(LEFT_MARGIN + 80 * table_index, 18, f"■ {table_name}", f'fill="{colour}"'))
        for group_index, label in enumerate(COMPARISONS):
            speedup = speedups[label, table_name]
            width = speedup * WIDTH_PER_SPEEDUP
            y = TOP_MARGIN + GROUP_HEIGHT * group_index + 15 * table_index
            elements.append(f'<rect x="{LEFT_MARGIN}" y="{y}" width="{width:g}" height="14" fill="{colour}"/>')
            elements.append(format_text(LEFT_MARGIN + width + 4, y + 12, f"{speedup}×"))

    for group_index, label in enumerate(COMPARISONS):
        y = TOP_MARGIN + GROUP_HEIGHT * group_index + 19
        elements.append(format_text(LEFT_MARGIN - 8, y, label, 'text-anchor="end"'))

    # A dashed line marks a speedup of 1.
    line = f"M{LEFT_MARGIN + WIDTH_PER_SPEEDUP} {TOP_MARGIN - 4}V{CHART_HEIGHT - 4}"
    elements.append(f'<path d="{line}" stroke="black" stroke-dasharray="3"/>')
    elements.append("</svg>\n")
    return "\n".join(elements)


def main() -> None:
    """Rewrites docs/speed.svg."""
    speedups = parse_speedups((ROOT / "docs" / "performance.md").read_text())
    (ROOT / "docs" / "speed.svg").write_text(format_chart(speedups))


if __name__ == "__main__":
    main()
