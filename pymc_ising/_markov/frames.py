"""Labelled tables of counts and probabilities, dense or sparse."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._base.checks import warn
from .chain import MAX_DENSE_CELLS, ChainCounts


def as_frame(matrix: sp.csr_array, index: pd.Index, columns: pd.Index, sparse: bool) -> pd.DataFrame:
    if not sparse:
        return pd.DataFrame(matrix.toarray(), index=index, columns=columns)
    frame = pd.DataFrame.sparse.from_spmatrix(sp.csc_matrix(matrix))
    if frame.dtypes.iloc[0].fill_value != 0:
        # pandas 3.0 reads the absent cells of a float matrix as NaN.
        for _, column in frame.items():
            column.array.fill_value = 0.0
        frame = pd.DataFrame({place: column.array for place, column in frame.items()}, copy=False)
    frame.index = index
    frame.columns = columns
    return frame


def transition_frame(chain: ChainCounts, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    left = chain.totals > 0
    n_empty = int(np.sum(~left))
    if chain.n_filled_cells(n_empty) <= MAX_DENSE_CELLS:
        return as_frame(chain.transition(fill=True), index, columns, chain.n_cells > MAX_DENSE_CELLS)
    warn(
        f"`transition` leaves out the {n_empty:,} rows listed in `never_left`: writing them out would take "
        f"over {MAX_DENSE_CELLS:,} cells. `next_probabilities` gives any row."
    )
    return as_frame(chain.transition(fill=False)[left], index[left], columns, sparse=True)
