"""The two ends of direct coupling analysis: weights for the rows of an alignment, and scores for pairs of sites."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base.checks import check_number, some_of
from .._base.missing import answer_key
from .._base.nominal import number_cells
from .._kernels.similarity import BYTES, count_similar
from .pairwise import PairwiseModel

_TILE_BYTES = 2**15


def coupling_strengths(model: Any, *, leave_out: Hashable | Iterable[Hashable] = ()) -> pd.DataFrame:
    r"""How strongly each pair of sites is coupled. In a protein family, the top pairs tend to touch.

    The norm :math:`F_{ij}` is the Frobenius norm of an edge's table in the zero-sum gauge, where each row and column
    sums to 0. The corrected score is :math:`F_{ij} - \bar F_i \bar F_j / \bar F`, with means over the edges of each
    site and over all edges. This average product correction takes out what comes from a site's variability alone.

    Parameters
    ----------
    model
        A `PairwiseModel`, or a fit of one.
    leave_out
        States whose rows and columns are removed from the tables first, such as the gap ``"-"``, whose runs couple
        sites that do not touch. Give names, or values for sites whose states have no names.

    Returns
    -------
    pandas.DataFrame
        One row per edge, in the graph's order: the labels or numbers of its `first` and `second` node, `norm` and
        `corrected`.
    """
    model = getattr(model, "model", model)
    if not isinstance(model, PairwiseModel):
        raise TypeError(
            f"`model` must be a PairwiseModel or a fit of one, not a {type(model).__name__}. Where an edge has one "
            "coupling, read `J` itself."
        )
    graph = model.graph
    norms = np.linalg.norm(model._family.zero_sum(model.J, _kept_states(model, leave_out)), axis=(1, 2))
    means = graph._sum_at_nodes(norms) / np.maximum(graph._sum_at_nodes(np.ones(graph.n_edges)), 1)
    products = means[graph.edges].prod(axis=1) / norms.mean() if norms.any() else 0.0
    nodes = pd.Index(graph.labels or range(graph.n_nodes), tupleize_cols=False)
    first, second = (nodes.take(end) for end in graph.edges.T)
    return pd.DataFrame({"first": first, "second": second, "norm": norms, "corrected": norms - products})


def _kept_states(model: PairwiseModel, leave_out: Any) -> np.ndarray:
    listed = [leave_out] if isinstance(leave_out, str | bytes) or not isinstance(leave_out, Iterable) else leave_out
    unwanted = {answer_key(state): state for state in listed}
    is_kept = model._family.has_value.copy()
    known: set[Hashable] = set()
    for site, count in enumerate(model.n_states.ravel().tolist()):
        keys = list(map(answer_key, (model.states and model.states[site]) or range(count)))
        is_kept[site, :count] = [key not in unwanted for key in keys]
        known.update(keys)
    if unknown := [state for key, state in unwanted.items() if key not in known]:
        own = (model.states and model.states[0]) or range(model.n_states.flat[0])
        raise ValueError(f"`leave_out` lists {some_of(unknown)}, which no site has. The first has {some_of(own, 24)}.")
    if not is_kept.any(axis=1).all():
        raise ValueError("`leave_out` lists all the states of a site. Leave it at least one.")
    return is_kept


def similarity_weights(data: ArrayLike, identity: float = 0.8) -> np.ndarray:
    """For each row, 1 over the number of rows that are nearly the same, itself included.

    As weights for learning, they keep a cluster of close relatives from counting many times. Their sum is the effective
    number of rows. The time grows with the square of the rows.

    Parameters
    ----------
    data
        Rows of letters, words or numbers. The gap ``"-"`` agrees with itself, and a missing cell with nothing.
    identity
        Two rows are nearly the same if they agree in more than this share of the columns.
    """
    if not 0 < check_number("identity", identity) < 1:
        raise ValueError(f"`identity` must lie between 0 and 1, such as 0.8, not {identity}.")
    codes = number_cells(data, "the data")
    # The product may fall just short of a whole number.
    least = math.floor(identity * codes.shape[1] + 1e-9) + 1
    rows = np.ascontiguousarray(np.pad(codes, ((0, 0), (0, -codes.shape[1] % BYTES))))
    counts = np.ones(len(rows), np.int64)
    step = 1 + _TILE_BYTES // rows.shape[1]
    for first in range(0, len(rows), step):
        tile = rows[first : first + step]
        # Zeros, which are missing cells and padding, must agree with nothing.
        count_similar(rows, np.where(tile, tile, np.int8(-1)), first, least, counts)
    return 1 / counts
