#!/usr/bin/env python3
"""Draw the README's chart, as SVG on standard output, from the figures that compare.py saved."""

import argparse
import json
from pathlib import Path
from statistics import median

ROWS = {
    "v6_noise/gpu": "v6, doubles",
    "v7_noise/gpu": "v7, noisy doubles",
    "v7_image/gpu": "v7, 12-bit images",
    "v7_kspace/gpu": "v7, complex singles",
    "v73_noise/gpu": "v7.3, noisy doubles",
    "v73_image/gpu": "v7.3, 12-bit images",
}
COLOURS = {"matgpu": "#1a7f37", "SciPy or h5py, then PyTorch": "#6e7781"}
WIDTH, LEFT, LONGEST_BAR, TOP, ROW_HEIGHT, BAR_HEIGHT = 720, 160, 440, 60, 44, 16


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{words}</text>'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="results.json")
    saved = json.loads(parser.parse_args().results.read_text())["results"]
    rates = {
        ROWS[result["case"]]: [
            result["bytes"] / seconds / 1e9
            for seconds in (median(result["seconds"]), result["peers"]["Python"])
        ]
        for result in saved
        if result["case"] in ROWS
    }
    scale, height = LONGEST_BAR / max(map(max, rates.values())), TOP + ROW_HEIGHT * len(rates)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"')
    print(' font-family="sans-serif" font-size="13">')
    print('<rect width="100%" height="100%" fill="white"/>')
    print(text(LEFT, 22, "From the page cache to a GPU array, in GB/s", 'font-weight="bold"'))
    for number, (name, colour) in enumerate(COLOURS.items()):
        print(text(LEFT + 90 * number, 44, f"&#9632; {name}", f'fill="{colour}"'))
    for row, (label, (own, peer)) in enumerate(rates.items()):
        y = TOP + row * ROW_HEIGHT
        print(text(LEFT - 10, y + BAR_HEIGHT + 4, label, 'text-anchor="end"'))
        notes = (f"{own:.1f} ({own / peer:.0f}x)", f"{peer:.2f}")
        for rate, colour, note in zip((own, peer), COLOURS.values(), notes, strict=True):
            size = f'width="{rate * scale:.1f}" height="{BAR_HEIGHT}"'
            print(f'<rect x="{LEFT}" y="{y}" {size} fill="{colour}"/>')
            print(text(LEFT + rate * scale + 6, y + BAR_HEIGHT - 3, note))
            y += BAR_HEIGHT + 1
    print("</svg>")


if __name__ == "__main__":
    main()
