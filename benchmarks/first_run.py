"""CPU seconds of first_run_example.py from empty caches.

Usage: python benchmarks/first_run.py [checkout ...]

Each checkout runs its own package, so an older commit can stand beside this one.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from common import print_table


def cpu_seconds(code, checkout, caches):
    variables = {"PYTHONPATH": checkout, "NUMBA_CACHE_DIR": caches, "PYTENSOR_FLAGS": f"base_compiledir={caches}"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, cwd=caches, check=True, stdout=sys.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    checkouts = [Path(name).resolve() for name in sys.argv[1:]] or [Path(__file__).parents[1]]
    examples = Path(__file__).with_name("first_run_example.py").read_text(encoding="utf-8")
    rows = []
    for checkout in checkouts:
        with tempfile.TemporaryDirectory() as folder:
            rows.append([checkout.name, f"{cpu_seconds(examples, str(checkout), folder):.1f}"])
    print_table(["Checkout", "CPU seconds"], rows)
