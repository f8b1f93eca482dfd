"""From a plain model and a method's name to a sampler."""

from dataclasses import dataclass, replace

import numpy as np

from .._models import IsingModel, RBMModel
from .._models.rbm import recode_rbm
from .._samplers import (
    ExactRBMSampler,
    ExactSampler,
    Sampler,
    choose_method,
    choose_rbm_method,
    ising_sampler,
    rbm_sampler,
)

# "auto" takes exact draws if the sums take less than this, or less than the second if a chain would need tempering.
_CHEAP_SECONDS, _CHEAPER_THAN_TEMPERING = 0.25, 5.0


@dataclass(frozen=True)
class Recipe:
    """Calling it builds a sampler. It is small to pickle, so it can travel to another process."""

    model: IsingModel | RBMModel
    method: str
    beta: float
    clamp: np.ndarray | None
    n_chains: int
    pilot_seed: int

    def __call__(self) -> Sampler:
        sampler = self._unprepared()
        if isinstance(sampler, ExactSampler | ExactRBMSampler):
            sampler.prepare(np.random.default_rng(self.pilot_seed))
        return sampler

    def parameters(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Couplings and fields as the sampler takes them, and what to add to its exponents to get the model's."""
        if isinstance(self.model, IsingModel):
            return self.model._spin_parameters()
        model = self.model
        W, b_visible, b_hidden, offset = recode_rbm(model.W, model.b_visible, model.b_hidden, model.encoding, "binary")
        return W, np.append(b_visible, b_hidden), offset

    def settled(self, may_be_exact: bool) -> tuple["Recipe", str]:
        """The recipe with "auto" replaced by a method, and the reason for it."""
        if self.method != "auto":
            return self, "it was asked for"
        exact = replace(self, method="exact")
        seconds = exact._unprepared().seconds if may_be_exact else np.inf  # type: ignore[attr-defined]
        if seconds < _CHEAP_SECONDS:
            return exact, "exact sums are cheap"
        (J, fields, _), rng = self.parameters(), np.random.default_rng(self.pilot_seed)
        if self.beta != 1:
            J, fields = self.beta * J, self.beta * fields
        if isinstance(self.model, IsingModel):
            method, reason = choose_method(self.model.graph, J, fields, self.clamp, rng)
        else:
            method, reason = choose_rbm_method(J, fields, self.clamp, rng)
        if method == "tempering" and seconds < _CHEAPER_THAN_TEMPERING:
            return exact, f"{reason}, and exact sums are affordable"
        return replace(self, method=method), reason

    def is_symmetric(self) -> bool:
        """Whether flipping every site leaves the distribution as it is."""
        if self.clamp is not None and self.clamp.any():
            return False
        model = self.model.to_encoding("spin")
        couplings, *fields = (
            (model.J, model.b) if isinstance(model, IsingModel) else (model.W, model.b_visible, model.b_hidden)
        )
        # A change of coding leaves rounding errors.
        tolerance = 1e-12 * max(couplings.max(initial=0.0), -couplings.min(initial=0.0))
        return all(max(part.max(), -part.min()) <= tolerance for part in fields)

    def _unprepared(self) -> Sampler:
        if isinstance(self.model, IsingModel):
            graph = self.model.graph
            sampler = (
                ExactSampler(graph) if self.method == "exact" else ising_sampler(graph, self.method, self.n_chains)
            )
        elif self.method == "exact":
            sampler = ExactRBMSampler()
        else:
            sampler = rbm_sampler(self.model.n_visible, self.model.n_hidden, self.method, self.n_chains)
        sampler.set_parameters(*self.parameters()[:2], self.clamp, self.beta)
        return sampler
