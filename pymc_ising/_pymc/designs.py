"""Fields that are linear in covariates, as a design matrix times a few rows of fields.

With ``b[group] + covariates @ slopes``, every row has fields of its own, but all of them are combinations of one row
for each group and one for each covariate. The Langevin step works on those few, and a dense product gives the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor.math import Dot
from pytensor.tensor.variable import TensorVariable

from .._families import Family
from .._symbolic.blocks import join_blocks
from .compiled import plain_function
from .elements import core_op
from .linearity import linear_inputs, varying_with
from .lookups import RowSets, Source, on_other_rows, row_keys

# Each group is a dense column of the design. Many, as random effects have, are better left sparse.
_MOST_GROUPS = 32


class FactoredFields(NamedTuple):
    """The rows' flat fields are ``design @ basis``."""

    design: np.ndarray
    basis: TensorVariable


def factor_fields(family: Family, blocks: Sequence[TensorVariable]) -> FactoredFields | None:
    """From the blocks of fields. None unless they have that form."""
    shapes = family.block_shapes[1:]
    ranks = [block.ndim - len(shape) for block, shape in zip(blocks, shapes, strict=True)]
    by_row, keys = row_keys(blocks, ranks)
    if max(ranks) != 1 or not (covariates := _covariates(by_row, keys)):
        return None
    others = [key for key in keys if key not in covariates]
    tables = plain_function([], [key for key, _ in covariates])()
    firsts, groups = _groups(others, len(tables[0]))
    widths = [table.shape[1] for table in tables]
    if len(firsts) > _MOST_GROUPS or len(firsts) + sum(widths) >= len(groups):
        return None

    rows = np.append(firsts, np.full(sum(widths), firsts[0]))
    stand_ins = {(key, axis): key[(*[slice(None)] * axis, pt.constant(rows))] for key, axis in others}
    steps = np.split(np.eye(len(rows))[:, len(firsts) :], np.cumsum(widths)[:-1], axis=1)
    columns = [np.eye(len(firsts))[groups]]
    for key, table, step in zip(covariates, tables, steps, strict=True):
        # Standardised, since covariates such as years would cancel against the intercepts in single precision.
        origin, unit = (each.astype(table.dtype) for each in (table.mean(axis=0), table.std(axis=0)))
        unit[unit == 0] = 1
        stand_ins[key] = pt.constant((origin + unit * step).astype(table.dtype))
        columns.append((table.astype(float) - origin) / unit)
    fields = join_blocks(on_other_rows(blocks, by_row, stand_ins, pt.constant(len(rows), dtype="int64")), shapes)
    basis = pt.concatenate([fields[: len(firsts)], fields[len(firsts) :] - fields[:1]])
    return FactoredFields(np.hstack(columns), basis)


def _covariates(blocks: list[TensorVariable], keys: list[Source]) -> list[Source]:
    """The keys that enter a matrix product, and that add to the blocks a linear function of themselves alone."""
    data = [key for key, _ in keys]
    linear = linear_inputs(blocks, varying_with(blocks, data))
    entangled = set(ancestors([each for each in linear if each not in data]))
    products = [each.owner for each in ancestors(blocks) if each.owner and isinstance(core_op(each.owner), Dot)]
    multiplied = set(ancestors([node.inputs[0] for node in products]))
    wanted = (multiplied - entangled).intersection(linear)
    return [(key, 0) for key, axis in keys if key in wanted and key.ndim == 2 and not axis and data.count(key) == 1]


def _groups(keys: list[Source], n_rows: int) -> Sequence[np.ndarray]:
    """The first row of each set that is equal in these keys, and each row's set."""
    if not keys:
        return np.zeros(1, int), np.zeros(n_rows, int)
    return plain_function([], RowSets()(*(pt.moveaxis(key, axis, 0) for key, axis in keys)))()
