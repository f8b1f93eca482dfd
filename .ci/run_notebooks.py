"""Execute the notebooks with their checks: python .ci/run_notebooks.py [--save] [a b ...]"""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

ROOT = Path(__file__).resolve().parents[1]
CELL_SECONDS = 600


def with_checks(path, cells):
    """The cells, each followed by what `checks/<notebook>.py` has under "# %% <the cell's id>"."""
    source = path.parent / "checks" / f"{path.stem}.py"
    parts = re.split(r"^# %% (.+)\n", source.read_text(encoding="utf-8"), flags=re.M) if source.exists() else []
    checks = dict(zip(parts[1::2], parts[2::2], strict=True))
    for cell in cells:
        yield cell
        if cell.id in checks:
            yield nbformat.v4.new_code_cell(checks.pop(cell.id))
    if checks:
        raise LookupError(f"{source.name} checks cells that the notebook lacks: {sorted(checks)}")


def execute(path):
    notebook = nbformat.read(path, as_version=4)
    own_cells = notebook.cells
    notebook.cells = list(with_checks(path, own_cells))
    # An empty folder shows that a notebook needs no file, and keeps what it writes out of the checkout.
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, timeout=CELL_SECONDS, record_timing=False, coalesce_streams=True)
        if os.name == "posix":
            # Local sockets, in place of open TCP ports.
            client.config.KernelManager.update(transport="ipc", ip=str(Path(folder, "kernel")))
        client.execute(cwd=folder)
    notebook.cells = own_cells
    for number, cell in enumerate((cell for cell in own_cells if cell.cell_type == "code"), 1):
        for counted in (cell, *(output for output in cell.outputs if "execution_count" in output)):
            counted.execution_count = number
    return notebook


def litter(notebook):
    """Outputs that should not be stored: warnings, progress bars, and this machine's paths."""
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            text = output.get("text") or data.get("text/plain", "")
            is_widget = any("widget" in kind for kind in data)
            if output.get("name") == "stderr" or is_widget or sys.prefix in text or str(ROOT) in text:
                yield text.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="run the notebooks whose names start so")
    parser.add_argument("--save", action="store_true", help="store the new outputs in the notebooks")
    arguments = parser.parse_args()
    everything = sorted((ROOT / "notebooks").glob("*.ipynb"))
    paths = [path for path in everything if path.name.startswith(tuple(arguments.prefixes))]
    if not paths:
        parser.error("no notebook matches")
    # Another backend would keep the figures out of the outputs.
    os.environ.pop("MPLBACKEND", None)
    failures = 0
    for path in paths:
        start = time.perf_counter()
        try:
            notebook = execute(path)
            faults = list(litter(notebook)) if arguments.save else []
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            faults = [str(error)]
        if arguments.save and not faults:
            nbformat.write(notebook, path)
        print(f"{path.name}: {'FAILED' if faults else 'ok'} in {time.perf_counter() - start:.0f} s", flush=True)
        for fault in faults:
            print(fault, flush=True)
        failures += bool(faults)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
