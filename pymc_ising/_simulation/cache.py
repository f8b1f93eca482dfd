"""Samplers kept between calls, since building one costs more than a sweep."""

from .._families import Density
from .._samplers import Sampler
from .._samplers.gibbs import MANY_CHAINS


class SamplerCache:
    """For one family."""

    def __init__(self) -> None:
        self._samplers: dict[tuple[str, int], tuple[Sampler, Density]] = {}

    def get(self, method: str, n_chains: int, density: Density) -> Sampler:
        """A density that is the same object as last time is taken to be unchanged."""
        # Only the order of magnitude of the count bears on the kernel and its memory.
        n_chains = 1 << (n_chains.bit_length() - 1)
        key = (method, min(n_chains, MANY_CHAINS) if method == "gibbs" else n_chains)
        sampler, last = self._samplers.get(key) or (density.family.sampler(*key), None)
        if last is not density:
            sampler.set_parameters(density.couplings, density.fields, density.clamp)
        self._samplers[key] = sampler, density
        return sampler

    def __reduce__(self) -> tuple:
        # Pickling would lose the alignment of the samplers' arrays.
        return SamplerCache, ()
