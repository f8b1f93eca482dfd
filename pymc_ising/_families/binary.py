"""What Boltzmann machines share: two values a unit, in either coding, and products of pairs as statistics."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .._base.coding import LOW, SCALE_AND_SHIFT, from_spins, recode, to_spins
from .._base.intake import Observations, read_values
from .._exact.solver import bit_table, summable
from .._kernels.interactions import Interaction
from .exact import ExactSums
from .family import Density
from .protocols import Learnable

_MOST_TABULATED = 10


@dataclass(frozen=True)
class BinaryFamily(Learnable, ExactSums):
    kernel_encoding: ClassVar[str]

    @abstractmethod
    def sum_at_units(self, couplings: np.ndarray) -> np.ndarray:
        """For each unit, the sum of its couplings."""

    @abstractmethod
    def ends(self, by_unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries of the first axis at the two ends of each coupling. They broadcast to the couplings' shape."""

    @abstractmethod
    def neighbourhood(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """A unit's couplings, flat, and the neighbour across each."""

    @property
    def _kernel_step(self) -> int:
        """The log-odds that a field of 1 gives."""
        return 1 - LOW[self.kernel_encoding]

    def recoded(self, couplings: np.ndarray, fields: np.ndarray, target: str) -> tuple[np.ndarray, np.ndarray, Any]:
        return recode(couplings.reshape(self.block_shapes[0]), fields, self.sum_at_units, self.space.encoding, target)

    def read(self, data: Any, name: str, labels: Sequence[Hashable] | None, shape: tuple[int, ...]) -> Observations:
        return read_values(data, shape, self.space.encoding, labels, name)

    def density(self, couplings: np.ndarray, fields: np.ndarray) -> Density:
        return Density(self, *self.recoded(couplings, fields, self.kernel_encoding))

    @np.errstate(under="ignore")
    def moments(self, packed: np.ndarray) -> tuple[float, np.ndarray]:
        """With few units, a table of every state's statistics is several times quicker than any solver's set-up."""
        if self.n_units > _MOST_TABULATED or not summable(packed):
            return super().moments(packed)
        if "statistics" not in self.memo:
            columns = self.statistic_columns(to_spins(bit_table(self.n_units)))
            self.memo["statistics"] = np.vstack(columns, dtype=float)
        table = self.memo["statistics"]
        exponents = packed @ table
        top = exponents.max()
        weights = np.exp(exponents - top)
        total = weights.sum()
        return top + math.log(total), table @ weights / total

    def recode_means(self, pairs: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.space.encoding == self.kernel_encoding:
            return pairs, sites
        scale, shift = SCALE_AND_SHIFT[self.space.encoding]
        first, second = self.ends(scale * shift * sites)
        return shift**2 + scale**2 * pairs + first + second, shift + scale * sites

    def statistics(self, states: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        # Single precision counts exactly up to 2^24.
        values = self.space.to_values(states, np.float32 if len(states) < 2**20 else np.float64)
        weighted = values if weights is None else values * weights[:, None].astype(values.dtype)
        return self.pair_totals(weighted, values), weighted

    def statistic_columns(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = np.ascontiguousarray(self.space.to_values(states).T)
        return np.multiply(*self.ends(values)).reshape(self.n_couplings, len(states)), values

    def unit_parameters(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        return self.neighbourhood(unit)[0], np.array([unit])

    def unit_statistics(self, states: np.ndarray, unit: int) -> tuple[np.ndarray, np.ndarray]:
        own = np.array(self.space.values, np.int8)[:, None]
        neighbours = self.space.to_values(states.T[self.neighbourhood(unit)[1]])
        return own * neighbours[:, None], np.broadcast_to(own, (1, 2, len(states)))

    def field_terms(self, fields: np.ndarray, states: np.ndarray) -> np.ndarray:
        return np.einsum("...u,...u->...", fields, from_spins(states, self.kernel_encoding))

    @property
    def interaction(self) -> Interaction:
        values = [LOW[self.kernel_encoding], 1.0]
        return Interaction.scaling(np.outer(values, values))

    def field_table(self, fields: np.ndarray) -> np.ndarray:
        return np.stack([LOW[self.kernel_encoding] * fields, fields], axis=-1)

    @np.errstate(invalid="ignore")
    def fields_from(self, log_factors: np.ndarray) -> tuple[np.ndarray, np.ndarray | None] | None:
        fields = np.subtract(log_factors[1], log_factors[0], dtype=float)
        fields *= 1 / self._kernel_step
        if np.isfinite(fields).all():
            return fields, None
        if np.isnan(fields).any():
            return None
        forced = np.where(np.isinf(fields), np.sign(fields), 0).astype(np.int8)
        return np.where(forced, 0.0, fields), forced

    def asymmetry(self, density: Density) -> np.ndarray:
        return np.abs(recode(density.couplings, density.fields, self.sum_at_units, self.kernel_encoding, "spin")[1])

    def probabilities(self, means: np.ndarray) -> np.ndarray:
        return (means - LOW[self.kernel_encoding]) / self._kernel_step

    def order_totals(self, states: np.ndarray) -> np.ndarray:
        return states.sum(axis=1, dtype=np.int32)

    def magnetization(self, totals: np.ndarray, n_units: int) -> np.ndarray:
        low = self.space.values[0]
        return ((1 - low) * totals / n_units + 1 + low) / 2


def sum_out_units(inputs: np.ndarray, encoding: str) -> np.ndarray:
    """The log of the sum over independent units with these inputs: a few times quicker than `logaddexp`."""
    size = np.abs(inputs)
    larger = size if encoding == "spin" else np.maximum(inputs, 0)
    gap = np.minimum((1 - LOW[encoding]) * size, 50.0)
    return (larger + np.log1p(np.exp(-gap))).sum(axis=-1)
