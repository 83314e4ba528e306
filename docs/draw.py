"""Redraw the pictures of the README and the tutorial by running their examples: python docs/draw.py"""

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


def main() -> None:
    pyplot.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for page in DOCS.parent / "README.md", DOCS / "tutorial.md":
            namespace: dict[str, object] = {}
            for code, _ in examples(page):
                exec(code, namespace)
        for picture in Path().glob("*.png"):
            few_colours = Image.open(picture).convert("RGB").quantize(255, Image.Quantize.MAXCOVERAGE)
            few_colours.save(DOCS / "images" / picture.name, optimize=True)


if __name__ == "__main__":
    main()
