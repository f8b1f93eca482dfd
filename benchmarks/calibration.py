"""Simulation-based calibration of each route of `sample`, on four spins and 60 rows.

python benchmarks/calibration.py [--replicates 300] [--routes exact langevin ...]
"""

import argparse
import logging
import sys
import time
from pathlib import Path

from common import print_table

sys.path.insert(0, str(Path(__file__).parents[1]))

import pytensor

from tests.pymc import calibration
from tests.symbolic.backends import NUMPY


def row(route, replicates):
    start = time.process_time()
    ranks = calibration.ranks(route, replicates, seed=1)
    # Of 20 equally likely ranks, the middle 10 and 18.
    half, most = (((ranks >= cut) & (ranks <= calibration.KEPT - cut)).mean() for cut in (5, 1))
    centre, width = calibration.p_values(ranks).values()
    seconds = time.process_time() - start
    return (
        route,
        ranks.shape[1],
        f"{half:.1%}",
        f"{most:.1%}",
        f"{centre:.2f}",
        f"{width:.2f}",
        f"{seconds:.0f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--routes", nargs="+", choices=calibration.ROUTES, default=calibration.ROUTES)
    arguments = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    # Each replicate builds its functions anew, so compiling would take most of the time.
    pytensor.config.mode = NUMPY
    header = ["Route", "Parameters", "50% cover", "90% cover", "p, centre", "p, width", "CPU s"]
    print_table(header, [])
    for route in arguments.routes:
        print("| " + " | ".join(map(str, row(route, arguments.replicates))) + " |", flush=True)
