"""Independent draws, for predictive sampling: exact where that is cheap, else one chain a draw."""

import numpy as np

from .._base.graph import Graph
from .._base.memory import check_memory
from .._exact import exact_seconds, exact_solver, rbm_draw, rbm_exact_seconds
from .._models import IsingModel, RBMModel
from .._models.rbm import recode_rbm
from .choice import choose_method, choose_rbm_method, ising_sampler, rbm_sampler
from .core import Chains, Sampler
from .gauge import ferromagnetic_gauge
from .perfect import PerfectSampler

# The length of a draw's chain. A pilot picks the first two only where they forget their start many times sooner.
DEFAULT_SWEEPS = {"gibbs": 500, "cluster": 200, "tempering": 2000}
# Exact sums are used if they take less than this, and this much more for each draw.
_CHEAP_SECONDS, _CHEAP_SECONDS_A_DRAW = 0.02, 0.002
# Coupling from the past is used if a pilot meets within this many sweeps.
_CHEAP_COUPLING = 1000
_SITES_AT_ONCE = 2**20


class DrawPlan:
    """How to draw on one graph: by `method`, which for a chain runs `sweeps` sweeps from a random start.

    It serves other parameters too, best those near the pilot's. Where they are too strong for "cftp", or frustrated,
    the plan changes for good to a chain. A pilot with its own random numbers decides that, so no draw is biased by it.
    """

    def __init__(self, graph: Graph, method: str, sweeps: int | None, n_draws: int) -> None:
        self._graph, self._asked_sweeps, self._n_draws = graph, sweeps, n_draws
        self._use(method)

    @property
    def is_exact(self) -> bool:
        return self.method in ("exact", "cftp")

    def draw(self, J: np.ndarray, fields: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Spins of shape (n_draws, sites)."""
        if self.method == "exact":
            return exact_solver(self._graph).draw(J, fields, n_draws, rng)
        _check_request(n_draws, self._graph.n_nodes, J, fields)
        if back := self._settle(J, fields, rng):
            return self._perfect.draw(n_draws, back, rng)
        self._sampler.set_parameters(J, fields)
        return _ends_of_chains(self._sampler, n_draws, self.sweeps, rng)

    def _settle(self, J: np.ndarray, fields: np.ndarray, rng: np.random.Generator) -> int | None:
        """How far back coupling should start, if it is still the plan."""
        if self.method != "cftp":
            return None
        if (gauge := ferromagnetic_gauge(self._graph, J)) is not None:
            self._perfect.set_parameters(J, fields, None, gauge)
            if back := self._perfect.pilot(_CHEAP_COUPLING, rng):
                return back + back // 4
        self._use(choose_method(self._graph, J, fields, None, rng)[0])
        return None

    def _use(self, method: str) -> None:
        self.method = method
        self.sweeps = 0 if self.is_exact else self._asked_sweeps or DEFAULT_SWEEPS[method]
        if method == "cftp":
            self._perfect = PerfectSampler(self._graph, self._n_draws)
        elif method != "exact":
            self._sampler = ising_sampler(self._graph, method, min(self._n_draws, _batch(self._graph.n_nodes)))


def plan_draws(
    graph: Graph,
    J: np.ndarray,
    fields: np.ndarray,
    rng: np.random.Generator,
    sweeps: int | None = None,
    n_draws: int = 1,
) -> DrawPlan:
    """The plan for about `n_draws` at a time, in spin coding. `sweeps` counts only if it comes to a chain."""
    if _is_cheap(exact_seconds(graph), n_draws):
        return DrawPlan(graph, "exact", sweeps, n_draws)
    _check_request(n_draws, graph.n_nodes, J, fields)
    plan = DrawPlan(graph, "cftp", sweeps, n_draws)
    plan._settle(J, fields, rng)
    # Where a chain would have to be tempered, a second of exact sums is the better buy.
    return (
        DrawPlan(graph, "exact", sweeps, n_draws) if plan.method == "tempering" and exact_seconds(graph) < 1 else plan
    )


def draw_model(
    model: IsingModel | RBMModel, n_draws: int, rng: np.random.Generator, sweeps: int | None = None
) -> np.ndarray:
    """Spins of shape (n_draws, sites), with an RBM's visible units first."""
    if isinstance(model, IsingModel):
        J, fields, _ = model._spin_parameters()
        return plan_draws(model.graph, J, fields, rng, sweeps, n_draws).draw(J, fields, n_draws, rng)
    if _is_cheap(rbm_exact_seconds(model.n_visible, model.n_hidden) / 4, n_draws):
        return rbm_draw(model.W, model.b_visible, model.b_hidden, model.encoding, n_draws, rng)
    W, b_visible, b_hidden, _ = recode_rbm(model.W, model.b_visible, model.b_hidden, model.encoding, "binary")
    fields = np.append(b_visible, b_hidden)
    _check_request(n_draws, len(fields))
    method = choose_rbm_method(W, fields, None, rng)[0]
    sampler = rbm_sampler(model.n_visible, model.n_hidden, method, min(n_draws, _batch(len(fields))))
    sampler.set_parameters(W, fields)
    return _ends_of_chains(sampler, n_draws, sweeps or DEFAULT_SWEEPS[method], rng)


def _is_cheap(seconds: float, n_draws: int) -> bool:
    return seconds < _CHEAP_SECONDS + _CHEAP_SECONDS_A_DRAW * n_draws


def _check_request(n_draws: int, n_sites: int, *parameters: np.ndarray) -> None:
    if not all(np.isfinite(values).all() for values in parameters):
        raise ValueError("There is no distribution to draw from: every coupling and field must be finite.")
    check_memory(2.0 * n_draws * n_sites, f"{n_draws:,} draws of {n_sites:,} sites", "Ask for fewer at a time.")


def _batch(n_sites: int) -> int:
    return int(np.clip(_SITES_AT_ONCE // n_sites, 1, 256))


def _ends_of_chains(sampler: Sampler, n_draws: int, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    n_sites = sampler.target.fields.shape[1]
    draws = np.empty((n_draws, n_sites), np.int8)
    for start in range(0, n_draws, _batch(n_sites)):
        chains = Chains.start(min(_batch(n_sites), n_draws - start), n_sites, rng)
        sampler.tune(chains, sweeps // 2)
        sampler.advance(chains, sweeps - sweeps // 2)
        draws[start : start + len(chains.spins)] = chains.spins
    return draws
