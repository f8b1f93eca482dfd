"""Run task pages, and keep the pictures that they save in docs/images: python docs/make_images.py [rbm ...]"""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).resolve().parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
DATA_FOLDER = Path(os.environ.get("PYMC_ISING_DATA", DOCS.parents[1] / "shared" / "data"))


def data_files(path):
    """The real data sets that a page reads."""
    code = "".join(BLOCK.findall(path.read_text(encoding="utf-8")))
    return [DATA_FOLDER.resolve() / name for name in re.findall(r'read_csv\("([\w.]+)"\)', code)]


def run_page(path):
    text = path.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Padding makes a traceback point at the page's own line.
        padding = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(padding + block[1], path, "exec"), namespace)


def main(names):
    plt.switch_backend("agg")
    for page in [DOCS / "tasks" / f"{name}.md" for name in names] or sorted(DOCS.glob("tasks/*.md")):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for source in data_files(page):
                shutil.copy(source, folder)
            run_page(page)
            for picture in Path().glob("*.png"):
                small = Image.open(picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
                small.save(DOCS / "images" / picture.name, optimize=True)
        plt.close("all")


if __name__ == "__main__":
    main(sys.argv[1:])
