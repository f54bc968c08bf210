"""Draws the README's chart from what ./run bench --json wrote: chart.py MEDIANS.json > chart.svg"""

import json
import sys
from pathlib import Path

from compare import HEAP, MESSAGES, Figures, format_number

PANELS = (HEAP[:3], MESSAGES)
EXCLUDED = ("floor", "cay-shared", "cay-threads")
BARS, BAR_HEIGHT, LABEL_WIDTH, LONGEST_BAR = 6, 18, 90, 140
PANEL_WIDTH, PANEL_HEIGHT = 280, 40 + BARS * BAR_HEIGHT


def draw_panel(workload: str, medians: dict[str, Figures]) -> list[str]:
    """The fastest few, on a scale of their own."""
    excluded = EXCLUDED + (("go",) if workload in MESSAGES else ())  # it passes pointers
    times = sorted((figures["seconds"], name) for name, figures in medians.items()
                   if name not in excluded)[:BARS]
    shapes = [f'<text x="{LABEL_WIDTH}" y="20" font-weight="bold">{workload}</text>']
    for row, (seconds, name) in enumerate(times):
        top, width = 28 + row * BAR_HEIGHT, max(LONGEST_BAR * seconds / times[-1][0], 1)
        colour = "#0b7285" if name == "cay" else "#adb5bd"
        shapes += [
            f'<text x="{LABEL_WIDTH - 6}" y="{top + 11}" text-anchor="end">{name}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.0f}" height="14" fill="{colour}"/>',
            f'<text x="{LABEL_WIDTH + width + 4:.0f}" y="{top + 11}">'
            f'{format_number(seconds)} s</text>',
        ]
    return shapes


def main() -> None:
    medians = json.loads(Path(sys.argv[1]).read_text())
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{PANEL_WIDTH * len(PANELS[0]) + 10}" '
          f'height="{PANEL_HEIGHT * len(PANELS)}" font-family="sans-serif" font-size="12">')
    print('<rect width="100%" height="100%" fill="white"/>')
    for row, workloads in enumerate(PANELS):
        for column, workload in enumerate(workloads):
            print(f'<g transform="translate({column * PANEL_WIDTH} {row * PANEL_HEIGHT})">')
            print(*draw_panel(workload, medians[workload]), "</g>", sep="\n")
    print("</svg>")


if __name__ == "__main__":
    main()
