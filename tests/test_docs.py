"""The Python blocks of the README and of each manual page run, in order."""

import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pymc as pm
import pytensor
import pytest

import pymc_ising as pmi
from docs import make_api
from docs.make_images import BLOCK, data_files, run_page
from tests.datasets import data_file

ROOT = Path(__file__).parents[1]
OPTIONAL = {"dask", "dimod", "distributed", "networkx", "nutpie", "sklearn"}
# These pages take a minute each at their own lengths, at which docs/make_images.py runs them.
SHORTENED = {"autologistic", "comparing-models", "symptom-network", "two-groups"}
SHORTENED |= {"adjusting-and-predicting", "diary"}
PAGES = [
    pytest.param(path, id=path.name, marks=[] if path.parent == ROOT else [pytest.mark.slow])
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if BLOCK.search(path.read_text(encoding="utf-8"))
]


def short_sample(draws=None, *, sample=pmi.sample, **options):
    return sample(20, **options | {"tune": 20, "chains": 2, "cores": 1, "method": "langevin", "langevin": {"steps": 2}})


def short_nuts(draws=None, *, sample=pm.sample, **options):
    """For the pages on real data, which are not compiled either."""
    return sample(20, **options | {"tune": 20, "cores": 1, "nuts_sampler": "pymc", "nuts": {"max_treedepth": 3}})


@pytest.mark.parametrize("path", PAGES)
def test_the_code_on_a_page_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    if path.stem in SHORTENED:
        monkeypatch.setattr(pmi, "sample", short_sample)
    if sources := data_files(path):
        monkeypatch.setattr(pm, "sample", short_nuts)
    for source in sources:
        shutil.copy(data_file(source.name), tmp_path)
    try:
        with pytensor.config.change_flags(**{"mode": "FAST_COMPILE"} if sources else {}):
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


def test_the_api_reference_is_current():
    pytest.importorskip("sklearn")
    assert make_api.PAGE.read_text(encoding="utf-8") == make_api.render(), "run `python docs/make_api.py`"


def test_links_lead_to_files_and_every_page_is_in_the_index():
    pages = sorted((ROOT / "docs").rglob("*.md"))
    for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "notebooks" / "README.md", *pages):
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
        assert [target for target in targets if not (page.parent / target).exists()] == [], page.name
    index = (ROOT / "docs" / "index.md").read_text(encoding="utf-8")
    names = [page.relative_to(ROOT / "docs").as_posix() for page in pages]
    assert [name for name in names if f"({name})" not in index] == ["index.md"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_readme_s_six_lines_on_the_real_data(tmp_path, monkeypatch):
    (tmp_path / "wenchuan.csv").write_bytes(data_file("wenchuan.csv").read_bytes())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pmi, "sample", short_sample)
    plt.switch_backend("agg")
    exec(re.search(r"```py\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1], {})
    plt.close("all")
    assert (tmp_path / "network.pdf").read_bytes().startswith(b"%PDF")
    edges = pmi.edge_table(pmi.load(tmp_path / "network.nc")).set_index(["first", "second"])
    assert edges["mean"].idxmax() == ("avoidth", "avoidact")
    assert edges.loc[("avoidth", "avoidact"), "evidence"] == "present"
