"""The first part of the Langevin step's warm-up: Newton steps to the mode of the pseudo-posterior.

They need no chains. Far from the mode, a step on the full likelihood can cross a phase transition and freeze those.
"""

import math

import numpy as np

from .curvature import Coefficients, Curvature
from .kernel import LangevinKernel
from .pseudo import Expansion, expand
from .surrogate import Surrogate

_MAX_ROUNDS = 12
_MAX_ROWS = 10_000
# Where many units share few coefficients, as on a lattice, a sample of them serves.
_AMPLE_UNITS = 200
_UNITS_A_COEFFICIENT = 4
_FIRST_STEP_SIZE = 0.7
_MAX_RETREATS = 10
_RETREAT = 0.12
_TRIAL_SWEEPS = 40
_NOISE_MARGIN = 20


def climb(kernel: LangevinKernel, is_field: np.ndarray, rng: np.random.Generator) -> bool:
    """Move the kernel and its chains to the start. True if that had to be short of the mode."""
    chains = kernel.chains
    size = chains.n_coefficients
    units = np.sort(rng.permutation(chains.n_units)[: max(_AMPLE_UNITS, _UNITS_A_COEFFICIENT * size)])
    samples = [
        part.data_sample(kernel.coefficients, rng.permutation(part.rows.count)[:_MAX_ROWS]) for part in chains.parts
    ]
    here = expand(samples, kernel.coefficients, units)
    step_size = _FIRST_STEP_SIZE
    for _ in range(_MAX_ROUNDS if here.blocks else 0):
        point = dict(kernel.moves.point)
        moved = _newton_step(kernel, _curvature(kernel, here, is_field, step_size), here.gradient, step_size)
        there = expand(samples, moved, units)
        gain = there.value - here.value
        # The prior may well cost some likelihood. A step that overshoots costs far more.
        if not gain > -(5 + size / 4):
            kernel.moves.condition_on(point)
            step_size /= 3
            continue
        kernel.coefficients = moved
        here = there
        if abs(gain) < step_size * (1 + size / 5):
            break
        step_size = min(1.0, 1.5 * step_size)
    return _retreat(kernel, here, is_field, len(units) / chains.n_units)


def _curvature(kernel: LangevinKernel, here: Expansion, is_field: np.ndarray, step_size: float) -> Curvature:
    curvature = Curvature(here.blocks, Coefficients(is_field, kernel.chains.floor, kernel.moves.carriers()), step_size)
    kernel.moves.rescale(curvature, step_size, 1)
    return curvature


def _newton_step(kernel: LangevinKernel, curvature: Curvature, gradient: np.ndarray, step_size: float) -> np.ndarray:
    surrogate = Surrogate(curvature, step_size, curvature.sheared_score(gradient), kernel.coefficients)
    kernel.moves.climb(surrogate)
    return surrogate.coefficients


def _retreat(kernel: LangevinKernel, here: Expansion, is_field: np.ndarray, share_of_units: float) -> bool:
    """Weaken the couplings until chains from the data stay near them.

    The pseudo-likelihood sees only the data's neighbourhood, so at its mode some distant state may take over, such as
    all neurons firing. Chains that fell into it would not come back.
    """
    chains = kernel.chains
    by_fields = None
    for number in range(_MAX_RETREATS):
        chains.start_at_data(kernel.coefficients)
        if not here.blocks or is_field.all():
            return False
        for _ in range(math.ceil(_TRIAL_SWEEPS / chains.sweeps) - 1):
            chains.sweep(kernel.coefficients)
        gradient = chains.advance(kernel.coefficients)[0]
        by_fields = by_fields or Curvature(
            here.blocks, Coefficients(is_field, chains.floor, np.where(is_field, 0, np.nan)), 1
        )
        # All couplings in proportion, with the fields that offset them.
        direction = by_fields.unsheared_change(np.where(is_field, 0, kernel.coefficients))
        product = by_fields.times(direction)
        if -share_of_units * (gradient @ direction) <= product @ direction + _NOISE_MARGIN:
            return number > 0
        curvature = _curvature(kernel, here, is_field, 1.0)
        kernel.coefficients = _newton_step(kernel, curvature, here.gradient - _RETREAT * product, 1.0)
    chains.start_at_data(kernel.coefficients)
    return True
