"""The first part of the Langevin step's warm-up: cautious Newton steps from the start to the posterior's bulk."""

import itertools

import numpy as np

from .ensemble import Ensembles
from .geometry import Metric, Prior, Probe, probe
from .hamiltonian import Position

_MAX_ROUNDS = 60
# A round may move a small or dense model this far in squared Fisher distance a row, and no parameter further
# than this.
_TRUSTED_DISTANCE = 0.3
_TRUSTED_CHANGE = 1.0
_FIRST_WIDTH = 0.05


def find_mode(unknowns: np.ndarray, prior: Prior, ensembles: Ensembles) -> tuple[Position, np.ndarray, Probe]:
    """A position near the mode, the Fisher information there, and a probe.

    Far from the mode the curvature is a poor guide: a full step can cross a phase transition and freeze the
    chains.
    """
    position = Position(unknowns, prior(unknowns)[1])
    size = len(position.coefficients)
    widths = np.full(len(unknowns), _FIRST_WIDTH)
    n_pairs = int(np.clip(4 * size, np.clip(8 * ensembles.n_pairs, 32, 200), max(2 * size, 4000)))
    last_probe = None
    last_jump = np.zeros(len(unknowns))
    last_gain = 0.0
    trust = 1.0
    information, score, rounds = ensembles.measure(position.coefficients, n_pairs)
    for number in itertools.count():
        precision = information + ensembles.floor
        last_probe = probe(prior, position.unknowns, widths, last_probe)
        metric = Metric(precision, [last_probe])
        gradient = prior(position.unknowns, score)[2]
        whitened = metric.factor.solve(gradient)
        widths = metric.widths
        is_typical = whitened @ whitened < 4 + 2 * len(unknowns) * (1 + ensembles.noise / rounds)
        if is_typical or number == _MAX_ROUNDS:
            break
        overshot = gradient @ last_jump < -last_gain / 2
        trust = trust / 4 if overshot else min(1.0, 2 * trust)
        jump = metric.factor.solve(whitened, transposed=True) * (0.3 if overshot else 0.6)
        moved = _shorten(position, jump, score, precision, prior, ensembles, trust)
        last_jump = moved.unknowns - position.unknowns
        position = moved
        last_gain = gradient @ last_jump
        measured, score, rounds = ensembles.measure(position.coefficients, n_pairs)
        information = (information + measured) / 2
    assert last_probe is not None
    return position, information, last_probe


@np.errstate(over="ignore", invalid="ignore")
def _shorten(
    start: Position,
    jump: np.ndarray,
    score: np.ndarray,
    precision: np.ndarray,
    prior: Prior,
    ensembles: Ensembles,
    trust: float,
) -> Position:
    """The longest part of the jump that stays in the trusted region and is expected to gain."""
    # A large sparse graph is like many small ones side by side.
    pieces = sum(
        part.rows.count * max(1, part.family.n_units**2 / (16 * part.family.n_couplings + part.family.n_units))
        for part in ensembles.parts
    )
    logp = prior(start.unknowns)[0]
    for share in 0.7 ** np.arange(60):
        new_logp, coefficients, _ = prior(start.unknowns + share * jump)
        change = coefficients - start.coefficients
        distance = change @ (precision @ change.astype(np.float32))
        largest = max(np.abs(part.linear.matrix @ change).max() for part in ensembles.parts)
        is_trusted = distance <= trust * _TRUSTED_DISTANCE * pieces and largest <= _TRUSTED_CHANGE
        if is_trusted and new_logp + score @ change - distance / 2 > logp:
            return Position(start.unknowns + share * jump, coefficients)
    return start
