"""Draws docs/performance.svg from the first table of docs/performance.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).absolute().parent.parent / "docs"
ROW_HEIGHT, LABEL_WIDTH, EVEN, PER_DOUBLING = 26, 600, 790, 52


def speedups(manual: str) -> list[tuple[str, float]]:
    """Each row's label, and how many times as fast as its peer cohab is."""
    pattern = (
        r"^\| (.*?) \| .*? \| (.*?): .*? \| ([\d.]+)\N{MULTIPLICATION SIGN} (as fast|the time)"
    )
    table = manual[manual.index("| Work |") :].partition("\n\n")[0].replace("`", "")
    return [
        (f"{work} / {peer}", float(ratio) if unit == "as fast" else 1 / float(ratio))
        for work, peer, ratio, unit in re.findall(pattern, table, re.MULTILINE)
    ]


def bar(row: int, label: str, speedup: float) -> str:
    y, length = 34 + row * ROW_HEIGHT, abs(math.log2(speedup)) * PER_DOUBLING
    left, colour = (EVEN, "#1a7f43") if speedup >= 1 else (EVEN - length, "#c2570c")
    text_x = EVEN + 6 + (length if speedup >= 1 else 0)
    verdict = f"{max(speedup, 1 / speedup):.1f}x {'faster' if speedup >= 1 else 'slower'}"
    return (
        f'<text x="{LABEL_WIDTH}" y="{y + 13}" text-anchor="end">{escape(label)}</text>'
        f'<rect x="{left:.0f}" y="{y}" width="{length:.0f}" height="18" fill="{colour}"/>'
        f'<text x="{text_x:.0f}" y="{y + 13}">{verdict}</text>'
    )


def main() -> None:
    rows = sorted(speedups((DOCS / "performance.md").read_text()), key=lambda row: -row[1])
    height = 44 + len(rows) * ROW_HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1100 {height}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{EVEN}" y="20" text-anchor="middle">cohab against its peer (log scale)</text>',
        *(bar(row, *fields) for row, fields in enumerate(rows)),
        f'<path d="M{EVEN} 28V{height - 8}" stroke="black"/></svg>',
    ]
    (DOCS / "performance.svg").write_text("\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
