"""Every example in the README, the docs and the docstrings runs, and prints what the text says it does."""

import ast
import doctest
import importlib
import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

import fastgd
from fastgd import plot

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PACKAGE = Path(fastgd.__file__).parent
SOURCES = [path for path in sorted(PACKAGE.rglob("*.py")) if ">>>" in path.read_text(encoding="utf-8")]
examples = runpy.run_path(str(ROOT / "docs" / "draw.py"))["examples"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if "```py" in page.read_text("utf-8")], ids=lambda p: p.name)
def test_page_examples(page, capsys):
    blocks, namespace = list(examples(page)), {"__name__": "__main__"}
    assert len(blocks) == page.read_text("utf-8").count("```py"), "a block is indented, or not marked `python`"
    for code, output in blocks:
        exec(code, namespace)
        printed = capsys.readouterr().out
        assert output is None or printed == output
    for picture in Path().glob("*.png"):
        assert (ROOT / "docs" / "images" / picture.name).exists(), "run docs/draw.py"


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_docstring_examples(source):
    name = ".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    module, text = importlib.import_module(name), source.read_text(encoding="utf-8")
    # Public classes give "fastgd" as their module, which hides them and their methods from doctest's own search.
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner(verbose=False)
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and (docstring := ast.get_docstring(node)):
            runner.run(parser.get_doctest(docstring, vars(module), name, str(source), node.body[0].lineno - 1))
    assert (runner.failures, runner.tries) == (0, text.count(">>> "))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    for module in fastgd, plot:
        for name in module.__all__:
            assert getattr(module, name).__doc__, name
            assert re.search(rf"`(\w+\.)?{name}\b", reference), name
