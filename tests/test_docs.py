"""The code in the README, the docstrings and examples/ runs. The site's build runs the manual's."""

import doctest
import importlib
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("bayesmooth/**/*.py"))
    if ">>>" in path.read_text("utf-8")
]


def run(page):
    names = {}
    for block in BLOCK.findall((ROOT / page).read_text("utf-8")):
        exec(compile(block, page, "exec"), names)
    return names


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def assumed():
    return run("docs/api.md")


def test_readme():
    assert len(run("README.md")["band"]) == 200
    assert Path("huron.html").exists()


@pytest.mark.parametrize("module", MODULES)
def test_docstrings(module, assumed):
    result = doctest.testmod(importlib.import_module(module), extraglobs=assumed)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
@pytest.mark.long
def test_example(script, capsys):
    runpy.run_path(script, run_name="__main__")
    assert capsys.readouterr().out
