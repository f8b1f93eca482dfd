"""The first part of the Langevin step's warm-up: Newton steps to the mode of the pseudo-posterior.

They need no chains. Far from the mode, a step on the full likelihood can cross a phase transition and freeze those.
"""

import math

import numpy as np

from .curvature import Coefficients, Curvature
from .gradient import ChainGradient
from .moves import Moves
from .pseudo import Expansion, expand
from .settings import LangevinSettings
from .surrogate import Surrogate

_UNITS_PER_COEFFICIENT = 4
_FIRST_STEP_SIZE = 0.7
# In log-likelihood: what the chains' own noise could explain.
_NOISE_MARGIN = 20


def find_start(
    coefficients: np.ndarray, chains: ChainGradient, moves: Moves, settings: LangevinSettings, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """The coefficients to start at, and whether they had to be short of the mode. The chains and moves go there too."""
    size = chains.n_coefficients
    units = np.sort(rng.permutation(chains.n_units)[: max(settings.start_units, _UNITS_PER_COEFFICIENT * size)])
    samples = [
        part.data_sample(coefficients, rng.permutation(part.rows.count)[: settings.start_rows]) for part in chains.parts
    ]
    # A vague prior's mean may make a value all but impossible, and from there Newton's method overshoots without end.
    coefficients = np.where(chains.is_field & (moves.follower_precisions() < chains.floor), 0, coefficients)
    here = expand(samples, coefficients, units)
    step_size = _FIRST_STEP_SIZE
    gain = math.inf
    for number in range(settings.most_newton_steps if here.blocks else 0):
        # Within about one unit of log-likelihood a coefficient, the chain can find the rest of its way.
        if number >= settings.newton_steps and abs(gain) < size:
            break
        point = dict(moves.point)
        moved = _newton_step(coefficients, here, chains, moves, step_size)
        there = expand(samples, moved, units)
        gain = there.value - here.value
        # The prior may well cost some likelihood. A step that overshoots costs far more.
        if not gain > -(5 + size / 4):
            moves.condition_on(point)
            step_size /= 3
            continue
        coefficients, here = moved, there
        if abs(gain) < step_size * (1 + size / 5):
            break
        step_size = min(1.0, 1.5 * step_size)
    return _retreat(coefficients, here, chains, moves, len(units) / chains.n_units, settings)


def _newton_step(
    coefficients: np.ndarray, here: Expansion, chains: ChainGradient, moves: Moves, step_size: float
) -> np.ndarray:
    traits = Coefficients(chains.is_field, chains.floor, moves.follower_precisions())
    curvature = Curvature(here.blocks, traits, step_size)
    moves.rescale(curvature, step_size, 1)
    surrogate = Surrogate(curvature, step_size, curvature.working_gradient(here.gradient), coefficients)
    moves.optimise(surrogate)
    return surrogate.coefficients


def _retreat(
    coefficients: np.ndarray,
    here: Expansion,
    chains: ChainGradient,
    moves: Moves,
    share_of_units: float,
    settings: LangevinSettings,
) -> tuple[np.ndarray, bool]:
    """Weaken the couplings until chains from the data stay near them.

    The pseudo-likelihood sees only the data's neighbourhood, so at its mode some distant state may take over, such as
    all neurons firing. Chains that fell into it would not come back.
    """
    is_field = chains.is_field
    by_fields = None
    for number in range(settings.most_retreats):
        chains.start_at_data(coefficients)
        if not here.blocks or is_field.all():
            return coefficients, False
        for _ in range(math.ceil(settings.trial_sweeps / chains.sweeps) - 1):
            chains.sweep(coefficients)
        gradient = chains(coefficients).gradient
        by_fields = by_fields or Curvature(
            here.blocks, Coefficients(is_field, chains.floor, np.where(is_field, 0, np.nan)), 1
        )
        # All couplings in proportion, with the fields that offset them.
        direction = by_fields.original_change(np.where(is_field, 0, coefficients))
        product = by_fields.times(direction)
        # A Newton step along it would weaken them by less than a retreat does.
        if -share_of_units * (gradient @ direction) <= settings.retreat * (product @ direction) + _NOISE_MARGIN:
            return coefficients, number > 0
        weaker = here._replace(gradient=here.gradient - settings.retreat * product)
        coefficients = _newton_step(coefficients, weaker, chains, moves, 1.0)
    chains.start_at_data(coefficients)
    return coefficients, True
