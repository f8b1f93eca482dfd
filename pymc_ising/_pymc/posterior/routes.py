"""The choice between the exact log Z and the steps that do without it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytensor.tensor.variable import TensorVariable

from ..._base.checks import TooLargeError, some_of
from ..._mcmc.exchange.sampler import proposals_per_draw
from ..compiled import Point
from ..terms import Term, parents_of
from .structure import selection_obstacle

METHODS = ("auto", "exact", "exchange", "langevin")

# Costs come from counts, never from clocks, so that a model takes the same route on every machine.
_EXACT_SECONDS_A_DRAW = 0.03
_EXCHANGE_SECONDS_A_DRAW = 0.1
_EXCHANGE_UNKNOWNS = 10
_TYPICAL_SWEEPS = 25
# With fewer rows than this, the Langevin step saves little.
_MANY_ROWS = 32


@dataclass(frozen=True)
class Route:
    method: str
    reason: str
    # The terms whose parameters the method's step moves.
    served: Sequence[Term] = ()


class OtherSampler(NamedTuple):
    """A sampler that is not ours, the value variables that it takes, and what to do if it cannot have them."""

    name: str
    variables: Collection[TensorVariable]
    cure: str = "Leave it out."


def choose_route(terms: Sequence[Term], method: str, point: Point, foreign: Sequence[OtherSampler]) -> Route:
    if pseudo := [term for term in terms if term.field.op.likelihood == "pseudo"]:
        terms = [term for term in terms if term not in pseudo]
    random = [term for term in terms if term.parents]
    obstacles = {term: _obstacle(term, method, foreign) for term in random}
    unhindered = [term for term in random if not obstacles[term]]
    if (discrete := _discrete_parents(unhindered)) and (obstacle := selection_obstacle(unhindered, discrete)):
        obstacles.update({term: obstacle for term in unhindered if _discrete_parents([term])})
    for term, obstacle in obstacles.items():
        if obstacle and not term.family.is_tractable:
            raise TooLargeError(f"The exact log Z of {term.name!r}, {term.family}, is out of reach, and {obstacle}")
    open_terms = [term for term in random if not obstacles[term]]

    if method in ("exchange", "langevin"):
        for term, obstacle in obstacles.items():
            if obstacle and (not open_terms or term.field.op.likelihood != "exact"):
                raise ValueError(f"method={method!r} cannot serve {term.name!r}: {obstacle}")
        if not open_terms:
            cause = 'have likelihood="pseudo"' if pseudo else "have no random parameter"
            raise ValueError(f"method={method!r} has nothing to do: the model's Ising and RBM variables {cause}.")
        return Route(method, "it was asked for", open_terms)
    if not random:
        return Route("exact", "no log Z depends on a random variable")
    if method == "exact":
        return Route("exact", "it was asked for")
    if _discrete_parents(open_terms):
        return Route("langevin", "it draws each indicator together with its slab", open_terms)

    seconds = {term: _exact_seconds(term, point, _size(parents_of(random), point)) for term in random}
    costly = [term for term in open_terms if seconds[term] > _EXACT_SECONDS_A_DRAW / len(random)]
    total = sum(seconds.values())
    if total <= _EXACT_SECONDS_A_DRAW:
        return Route("exact", f"the exact log Z takes only about {_time(total)} a draw")
    if not costly:
        return Route("exact", f"the exact log Z takes about {_time(total)} a draw, but no other route applies")
    return _without_log_z(costly, sum(seconds[term] for term in costly), point)


def _obstacle(term: Term, method: str, foreign: Sequence[OtherSampler]) -> str:
    """Why only the exact log Z can serve the term, if that is so."""
    if method == "exact":
        return 'method="exact" needs it. Leave `method` at "auto".'
    if term.field.op.likelihood == "exact":
        return 'it has likelihood="exact".'
    if method == "exchange" and (discrete := [value.name for value in _discrete_parents([term])]):
        return f'the exchange step cannot move the discrete {some_of(discrete)}. Leave `method` at "auto".'
    for sampler in foreign:
        if names := [value.name for value in term.parents if value in sampler.variables]:
            return f"{sampler.name} would take {some_of(names)}, for which it needs the exact log Z. {sampler.cure}"
    return ""


def _discrete_parents(terms: Sequence[Term]) -> list[TensorVariable]:
    return [value for value in parents_of(terms) if not value.dtype.startswith("float")]


def _without_log_z(terms: Sequence[Term], exact_seconds: float, point: Point) -> Route:
    size = _size(parents_of(terms), point)
    sweep = sum(term.rows.count * term.family.sweep_seconds for term in terms)
    exchange_seconds = proposals_per_draw(size) * (_TYPICAL_SWEEPS * sweep + 3e-4)
    has_few_rows = sum(term.rows.count for term in terms) < _MANY_ROWS
    if size <= _EXCHANGE_UNKNOWNS and (has_few_rows or exchange_seconds <= _EXCHANGE_SECONDS_A_DRAW):
        method = "exchange"
        seconds = exchange_seconds
        why = f"{size} unknown{'s are' if size > 1 else ' is'} few"
    else:
        why = f"{size:,} unknowns are too many" if size > _EXCHANGE_UNKNOWNS else "the rows are too many"
        method = "langevin"
        seconds = 2 * _TYPICAL_SWEEPS * sweep + 4e-9 * size**2
        why = f"{why} for exchange"
    if exact_seconds <= 2 * seconds:
        return Route("exact", f"the exact log Z takes about {_time(exact_seconds)} a draw, and {method} little less")
    cost = "is out of reach" if math.isinf(exact_seconds) else f"would take about {_time(exact_seconds)} a draw"
    return Route(method, f"the exact log Z {cost}, and {why}", terms)


def _exact_seconds(term: Term, point: Point, n_unknowns: int) -> float:
    if not term.family.is_tractable:
        return math.inf
    gradients = min(3 + 4 * math.sqrt(n_unknowns), 64)
    return gradients * term.family.exact_seconds * term.count_distinct_rows(point)


def _size(variables: Sequence[TensorVariable], point: Point) -> int:
    return sum(point[value.name].size for value in variables)


def _time(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{1000 * seconds:.{0 if seconds >= 0.01 else 1}f} ms"
