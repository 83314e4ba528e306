"""Redraw the pictures, by running the pages' examples and reading the table of times: python docs/draw.py"""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from matplotlib import pyplot
from PIL import Image

DOCS = Path(__file__).resolve().parent
EXAMPLE = re.compile(r"^```python\n(?P<code>.*?)^```$(\s*^```output\n(?P<output>.*?)^```$)?", re.DOTALL | re.MULTILINE)


def examples(page: Path) -> Iterator[tuple[CodeType, str | None]]:
    """Yield each Python block, with the page's line numbers, and the `output` block that follows it, if one does."""
    text = page.read_text(encoding="utf-8")
    for found in EXAMPLE.finditer(text):
        lines_above = "\n" * text.count("\n", 0, found.start("code"))
        yield compile(lines_above + found["code"], page, "exec"), found["output"]


def draw_performance() -> None:
    lines = (DOCS / "performance.md").read_text(encoding="utf-8").splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if "(fastest) |" in line]
    ratios = {f"{row[0]}, {row[1]}": float(row[5].rstrip("×")) for row in rows}
    names = sorted(ratios, key=ratios.__getitem__)
    figure, axes = pyplot.subplots(figsize=(8, 6), layout="constrained")
    bars = axes.barh(names, [ratios[name] - 1 for name in names], left=1)
    axes.bar_label(bars, [f"{ratios[name]:.3g}×" for name in names], padding=3)
    axes.set(
        xscale="log", xlim=(0.5, 2 * max(ratios.values())), xlabel="time of the fastest other library over fastgd's"
    )
    axes.set_xticks([1, 2, 5, 10, 20], ["1×", "2×", "5×", "10×", "20×"])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    figure.savefig("performance.png", dpi=100)


def main() -> None:
    pyplot.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for page in DOCS.parent / "README.md", DOCS / "tutorial.md":
            namespace: dict[str, object] = {}
            for code, _ in examples(page):
                exec(code, namespace)
        draw_performance()
        for picture in Path().glob("*.png"):
            few_colours = Image.open(picture).convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE)
            few_colours.save(DOCS / "images" / picture.name, optimize=True)


if __name__ == "__main__":
    main()
