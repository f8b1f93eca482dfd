"""The Python blocks of the README and of each manual page run, in order."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import pymc_ising as pmi

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
OPTIONAL = {"dask", "dimod", "distributed", "networkx", "nutpie", "sklearn"}
PAGES = [
    pytest.param(path, id=path.name, marks=[] if path.parent == ROOT else [pytest.mark.slow])
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if BLOCK.search(path.read_text(encoding="utf-8"))
]


def run_page(path):
    text, namespace = path.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Padding makes a traceback point at the page's own line.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], path, "exec"), namespace)


@pytest.mark.parametrize("path", PAGES)
def test_the_code_on_a_page_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    try:
        run_page(path)
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL:
            raise
        pytest.skip(f"{error.name} is not installed")
    finally:
        plt.close("all")


def test_a_fault_in_a_later_block_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nzero = 0\n```\n\n```sh\nnot python\n```\n\n```python\n1 / zero\n```\n")
    with pytest.raises(ZeroDivisionError) as caught:
        run_page(page)
    assert caught.traceback[-1].lineno + 1 == 10


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"\.\. auto\w+:: (?:[\w.]+\.)?(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"))
    assert set(pmi.__all__) - {"__version__"} <= set(listed)
