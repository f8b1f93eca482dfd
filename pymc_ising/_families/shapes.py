"""The shapes and names of a family's parameters and values.

Parameters come in blocks, such as (J, b) or (W, b_visible, b_hidden). The first block is the couplings, and the others
side by side are the fields.

A value has `n_sites` sites. A state has `n_units` units: the sites, then any latent ones, which are summed out or
drawn.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from .._base.graph import Graph

Labels = tuple[Hashable, ...] | None


class Part(NamedTuple):
    """A stretch of a state's units, as results name it."""

    name: str
    shape: tuple[int, ...]
    labels: Labels


class Shapes(ABC):
    """Everything here follows from `block_shapes` and `parts`."""

    @property
    @abstractmethod
    def block_shapes(self) -> tuple[tuple[int, ...], ...]: ...

    @property
    @abstractmethod
    def parts(self) -> tuple[Part, ...]: ...

    @property
    def value_shape(self) -> tuple[int, ...]:
        return self.parts[0].shape

    @property
    def value_labels(self) -> Labels:
        return self.parts[0].labels

    @property
    def site_labels(self) -> Labels:
        """The names of a value's first sites: of all, unless it holds hidden units too."""
        return self.value_labels

    @property
    def coupling_graph(self) -> Graph | None:
        """The graph whose edges the couplings follow, if there is one."""
        return None

    @property
    def coupling_labels(self) -> Labels:
        return None

    @cached_property
    def n_sites(self) -> int:
        return math.prod(self.value_shape)

    @cached_property
    def n_units(self) -> int:
        return sum(math.prod(part.shape) for part in self.parts)

    @property
    def n_latent(self) -> int:
        return self.n_units - self.n_sites

    @cached_property
    def n_couplings(self) -> int:
        return math.prod(self.block_shapes[0])

    @cached_property
    def n_fields(self) -> int:
        return sum(map(math.prod, self.block_shapes[1:]))
