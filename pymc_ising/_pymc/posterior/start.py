"""The first part of the Langevin step's warm-up: Newton steps to the mode of the pseudo-posterior.

They need no chains. Far from the mode, a step on the full likelihood can cross a phase transition and freeze those.
"""

import numpy as np

from .curvature import Coefficients, Curvature
from .kernel import LangevinKernel
from .pseudo import expand
from .surrogate import Surrogate

_MAX_ROUNDS = 12
_MAX_ROWS = 10_000
# Where many units share few coefficients, as on a lattice, a sample of them serves.
_AMPLE_UNITS = 200
_UNITS_A_COEFFICIENT = 4
_FIRST_STEP_SIZE = 0.7


def climb(kernel: LangevinKernel, is_field: np.ndarray, rng: np.random.Generator) -> None:
    chains = kernel.chains
    moves = kernel.moves
    size = chains.n_coefficients
    units = np.sort(rng.permutation(chains.n_units)[: max(_AMPLE_UNITS, _UNITS_A_COEFFICIENT * size)])
    samples = [
        part.data_sample(kernel.coefficients, rng.permutation(part.rows.count)[:_MAX_ROWS]) for part in chains.parts
    ]
    here = expand(samples, kernel.coefficients, units)
    step_size = _FIRST_STEP_SIZE
    for _ in range(_MAX_ROUNDS if here.blocks else 0):
        curvature = Curvature(here.blocks, Coefficients(is_field, chains.floor, moves.carriers()), step_size)
        moves.rescale(curvature, step_size, 1)
        point = dict(moves.point)
        surrogate = Surrogate(curvature, step_size, curvature.sheared_score(here.gradient), kernel.coefficients)
        moves.climb(surrogate)
        there = expand(samples, surrogate.coefficients, units)
        gain = there.value - here.value
        # The prior may well cost some likelihood. A step that overshoots costs far more.
        if not gain > -(5 + size / 4):
            moves.condition_on(point)
            step_size /= 3
            continue
        kernel.coefficients = surrogate.coefficients
        here = there
        if abs(gain) < step_size * (1 + size / 20):
            break
        step_size = min(1.0, 1.5 * step_size)
    for part in chains.parts:
        part.start_at_data(kernel.coefficients)
