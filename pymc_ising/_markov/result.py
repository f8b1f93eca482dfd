"""The result of `fit_markov_chain`."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from .._base.checks import (
    RandomSeed,
    TooLargeError,
    as_generator,
    check_choice,
    check_count,
    check_level,
    some_of,
    warn,
)
from .chain import MAX_DENSE_CELLS, UNVISITED_RULES, ChainCounts, check_order, check_tally
from .frames import as_frame, transition_frame
from .labels import MISSING, Codebook, check_states, history_index, label_index
from .likelihood import clopper_pearson, max_log_likelihood, order_table, score_blocks
from .panel import PanelColumns, read_sequences
from .reading import Sequences
from .simulate import simulate_paths
from .structure import Structure, find_structure, stationary_law
from .tally import find_rows, sum_by
from .waves import Interval

MAX_SIMULATED = 100_000_000
_MAX_PRINTED_CELLS = 10_000
_FILL_ADVICE = 'Fit with unvisited="uniform" or "absorbing" to fill such rows.'


class MarkovChainFit:
    """A Markov chain fitted by maximum likelihood. :func:`fit_markov_chain` makes it.

    The tables are views for reading: editing one does not change what the methods compute.
    At orders above 1, a row is a history: a tuple of ``order`` states, oldest first.
    """

    # As (sequences, steps), where they were few enough to keep. A saved file holds only the counts.
    _sequences: np.ndarray | None = None

    def __init__(
        self,
        states: Iterable[Hashable],
        order: int,
        unvisited: str,
        openings: np.ndarray,
        opening_counts: np.ndarray,
        steps: np.ndarray,
        step_counts: np.ndarray,
    ) -> None:
        self._labels = check_states(states)
        size = len(self._labels)
        order = check_order(order)
        self._chain = ChainCounts(
            size,
            order,
            check_choice("unvisited", unvisited, UNVISITED_RULES),
            check_tally("openings", openings, opening_counts, order, size, padded=True),
            check_tally("steps", steps, step_counts, order + 1, size, padded=False),
        )

    @property
    def order(self) -> int:
        """How many past states the next one depends on."""
        return self._chain.order

    @property
    def unvisited(self) -> str:
        """How the rows of states that are never left are filled."""
        return self._chain.unvisited

    @cached_property
    def states(self) -> pd.Index:
        """The labels, sorted unless they were given."""
        return label_index(self._labels)

    @cached_property
    def never_left(self) -> pd.Index:
        """The rows with no counts, and so no estimate."""
        return self._index(self._chain.histories[self._chain.totals == 0])

    @cached_property
    def initial_counts(self) -> pd.Series:
        """How many sequences start with each state, or with each run of up to ``order`` states."""
        rows, counts = self._chain.openings
        if self.order == 1:
            rows, counts = self._chain.histories, sum_by(rows[:, 0], counts, len(self._labels))
        return pd.Series(counts, self._index(rows, "state"), name="initial_counts", copy=True)

    @cached_property
    def initial(self) -> pd.Series:
        """The probability of starting with each state, or with each run of ``order`` states seen."""
        rows = self._chain.longest_openings
        return pd.Series(self._chain.opening_probabilities(rows), self._index(rows, "state"), name="initial")

    @cached_property
    def counts(self) -> pd.DataFrame:
        """The number of transitions from each row to each column. It is sparse above 4 million cells."""
        chain = self._chain
        sparse = chain.n_cells > MAX_DENSE_CELLS
        return as_frame(chain.counts, self._index(chain.histories), self.states.rename("to"), sparse)

    @cached_property
    def transition(self) -> pd.DataFrame:
        """The probability of a transition from each row to each column. It is sparse above 4 million cells."""
        return transition_frame(self._chain, self._index(self._chain.histories), self.states.rename("to"))

    def next_probabilities(self, history: Hashable | Sequence[Hashable]) -> pd.Series:
        """One row of ``transition``, without building the table.

        Parameters
        ----------
        history : label or tuple
            A state, or at higher orders the last ``order`` states, oldest first.
        """
        size = len(self._labels)
        steps = np.column_stack([np.tile(self._encode_history(history), (size, 1)), np.arange(size)])
        return pd.Series(self._chain.step_probabilities(steps), self.states.rename("to"), name="probability")

    def log_likelihood(
        self,
        sequences: Sequences | None = None,
        *,
        id: Hashable | list[Hashable] = None,
        time: Hashable = None,
        state: Hashable = None,
        interval: Interval | None = None,
        missing: Hashable | Iterable[Hashable] = None,
        initial: bool = True,
        per_sequence: bool = False,
    ) -> float | np.ndarray:
        r"""The natural log of the probability of sequences.

        .. math:: \log \pi_{x_1} + \sum_t \log A_{x_{t-1} x_t}

        It is ``-inf`` if an initial state or a transition never occurred in the fitted data. Otherwise, if a transition
        has no estimate, it is NaN, with a warning. Transitions across a missing value are left out, as they are in
        fitting.

        Parameters
        ----------
        sequences : optional
            In any form that :func:`fit_markov_chain` reads. By default, the fitted data.
        id, time, state, interval : optional
            For a long frame, as in :func:`fit_markov_chain`. Its sequences are in order of their ids' first rows.
        missing : label or list, optional
            The labels that stand for a missing value.
        initial : bool, default True
            Whether to include the probability of the initial states. If false, the result is conditional on them.
        per_sequence : bool, default False
            Return an array with one value per sequence, in place of the total.
        """
        chain = self._chain
        if sequences is None:
            if per_sequence:
                raise ValueError("The total comes from the counts. Pass the sequences to get a value for each.")
            opening = chain.openings.counts @ np.log(chain.opening_probabilities(chain.openings.rows))
            return max_log_likelihood(chain.steps) + (float(opening) if initial else 0.0)
        book = self._codebook if missing is None else Codebook(list(self._codebook), missing)
        blocks = read_sequences(sequences, PanelColumns(id, time, state, interval), book, self.order)
        values = score_blocks(chain, blocks, initial, per_sequence)
        if np.isnan(values).any():
            warn(f"The log-likelihood is NaN where a start or a step has no estimate. {_FILL_ADVICE}")
        return values if per_sequence else float(values[0])

    def simulate(
        self,
        length: int,
        n_sequences: int | None = None,
        *,
        start: Hashable | Sequence[Hashable] = None,
        progressbar: bool = True,
        random_seed: RandomSeed = None,
    ) -> np.ndarray:
        """Draw sequences from the fitted chain.

        Parameters
        ----------
        length : int
            The number of states in each sequence, including the initial ones.
        n_sequences : int, optional
            If given, the result has one sequence a row. By default it is one flat sequence.
        start : label or tuple, optional
            The first state, or the first ``order`` states. By default, drawn from ``initial``.
        progressbar : bool, default True
            Show progress once the work has lasted a second.
        random_seed : int or Generator, optional
            The same seed gives the same draws.
        """
        length = check_count("length", length)
        n_paths = 1 if n_sequences is None else check_count("n_sequences", n_sequences)
        if length * n_paths > MAX_SIMULATED:
            raise TooLargeError(f"One call simulates up to {MAX_SIMULATED:,} states. Draw them in parts.")
        rng = as_generator(random_seed)
        if start is None:
            openings = self._draw_openings(n_paths, length, rng)
        else:
            openings = np.broadcast_to(self._encode_history(start), (n_paths, self.order))
        paths, stuck = simulate_paths(self._chain, openings, length, rng, progressbar)
        if stuck is not None:
            history = some_of(self._index(stuck[None]))
            raise ValueError(f"The chain reached {history}, which the data never leave. {_FILL_ADVICE}")
        return self.states.to_numpy()[paths[0] if n_sequences is None else paths]

    def confidence_intervals(self, level: float = 0.95, *, rows: Iterable[Hashable] | None = None) -> pd.DataFrame:
        """Clopper–Pearson intervals for the transition probabilities, one cell at a time.

        Each count is taken as binomial given its row's total, which for a chain is a large-sample
        approximation. A zero count gets an interval from 0 to a positive bound. The row of a state that is never left
        gets intervals from 0 to 1.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level.
        rows : list, optional
            The states or histories wanted. By default, all.

        Returns
        -------
        DataFrame
            ``count``, ``estimate``, ``lower`` and ``upper``, indexed by origin and destination.
        """
        level = check_level(level)
        chain = self._chain
        size = len(self._labels)
        histories = chain.histories if rows is None else self._encode_histories(rows)
        if len(histories) * size > MAX_DENSE_CELLS:
            raise TooLargeError(
                f"That is {len(histories) * size:,} intervals, and the limit is {MAX_DENSE_CELLS:,}. "
                "Choose some origins with `rows`."
            )
        cells = np.column_stack([histories.repeat(size, axis=0), np.tile(np.arange(size), len(histories))])
        counts = np.append(chain.steps.counts, 0)[find_rows(chain.steps.rows, cells)]
        totals = counts.reshape(-1, size).sum(axis=1).repeat(size)
        lower, upper = clopper_pearson(counts, totals, level)
        index = self._index(cells).set_names([*self._index(histories[:0]).names, "to"])
        estimate = counts / np.where(totals > 0, totals, np.nan)
        return pd.DataFrame({"count": counts, "estimate": estimate, "lower": lower, "upper": upper}, index)

    def compare_orders(self) -> pd.DataFrame:
        """AIC, BIC and likelihood-ratio tests for every order from 0 up to this fit's.

        All orders are evaluated on the same transitions: those with a full history at this fit's order.

        Returns
        -------
        DataFrame
            One row per order: ``n_steps``, ``n_parameters``, ``log_likelihood``, ``aic`` and ``bic`` (lower
            is better), and the χ² test against the order below: ``statistic``, ``df``, ``p_value``.
            ``reliable`` is False where over a fifth of the cells tested expect fewer than 5 counts.
        """
        return order_table(self._chain)

    def communicating_classes(self) -> pd.DataFrame:
        """The groups of states (or histories) that can all reach one another.

        Returns
        -------
        DataFrame
            One row per class: its ``states``; whether it is ``closed``, missing for a row with no estimate;
            and its ``period``, missing where no path returns.
        """
        found = self._structure
        labels = list(self._index(found.histories))
        return pd.DataFrame(
            {
                "states": [[labels[member] for member in members] for members in found.members],
                "closed": pd.arrays.BooleanArray(found.closed, found.unknown, copy=True),
                "period": pd.arrays.IntegerArray(found.periods, found.periods == 0, copy=True),
            }
        ).rename_axis("class")

    def stationary_distributions(self) -> pd.DataFrame:
        """The stationary distribution of each closed class, one per column. Any mixture of them is stationary too."""
        found = self._structure
        closed = np.flatnonzero(found.closed)
        if len(closed) * len(found.histories) > MAX_DENSE_CELLS:
            raise TooLargeError(
                f"The laws of {len(closed):,} closed classes are past the limit of {MAX_DENSE_CELLS:,} "
                "cells. `communicating_classes()` lists the classes."
            )
        laws = np.zeros((len(found.histories), len(closed)))
        for law, number in zip(laws.T, closed, strict=True):
            law[found.members[number]] = stationary_law(found.matrix, found.members[number])
        return pd.DataFrame(laws, self._index(found.histories, "state"), pd.Index(closed, name="class"))

    def stationary_distribution(self) -> pd.Series:
        r"""The distribution :math:`\mu` with :math:`\mu A = \mu`. It raises an error unless this is unique."""
        n_closed = int(self._structure.closed.sum())
        if n_closed > 1:
            raise ValueError(
                f"The chain has {n_closed:,} closed classes, so no single stationary law. "
                "`stationary_distributions()` gives one for each."
            )
        if n_closed == 0:
            raise ValueError(
                f"Any stationary law depends on rows that the data never leave: {some_of(self.never_left)}. "
                f"{_FILL_ADVICE}"
            )
        if self._structure.unknown.any():
            warn(
                "This law is stationary, but may not be the only one: the data never leave "
                f"{some_of(self.never_left)}. {_FILL_ADVICE}"
            )
        return self.stationary_distributions().iloc[:, 0].rename("stationary")

    def __repr__(self) -> str:
        if self._chain.n_cells > _MAX_PRINTED_CELLS:
            return f"{self._headline()}\nStates: {some_of(self._labels)}"
        return f"{self._headline()}\n\n{self._printed_initial()!r}\n\n{self.transition.round(4)!r}"

    def _repr_html_(self) -> str | None:
        if self._chain.n_cells > _MAX_PRINTED_CELLS:
            return None
        tables = (self._printed_initial(), self.transition.round(4))
        return f"<p>{self._headline()}</p>" + "".join(t.to_html(max_rows=30, max_cols=20) for t in tables)

    def _headline(self) -> str:
        chain = self._chain
        return (
            f"Markov chain of order {chain.order} (states: {chain.n_states:,}, "
            f"starts: {chain.openings.counts.sum():,}, steps: {chain.steps.counts.sum():,})"
        )

    def _printed_initial(self) -> pd.DataFrame:
        table = self.initial.round(4).to_frame()
        return table.T if self.order == 1 else table

    @cached_property
    def _codebook(self) -> Codebook:
        return Codebook(self._labels)

    @cached_property
    def _structure(self) -> Structure:
        return find_structure(self._chain)

    def _index(self, codes: np.ndarray, name: str = "from") -> pd.Index:
        return history_index(self.states, codes, name)

    def _encode_history(self, history: Hashable | Sequence[Hashable]) -> np.ndarray:
        codes = self._codebook.encode(list(history) if self.order > 1 and isinstance(history, Iterable) else [history])
        if len(codes) != self.order or (codes == MISSING).any():
            raise ValueError(f"At order {self.order}, a history is that many states, not {history!r}.")
        return codes

    def _encode_histories(self, rows: Iterable[Hashable]) -> np.ndarray:
        if isinstance(rows, str) or not isinstance(rows, Iterable):
            raise TypeError(f"`rows` must be a list, such as [{rows!r}].")
        return np.array([self._encode_history(row) for row in rows], np.int32).reshape(-1, self.order)

    def _draw_openings(self, n_paths: int, length: int, rng: np.random.Generator) -> np.ndarray:
        chain = self._chain
        if len(chain.openings.rows) == 0:
            raise ValueError("`initial` has no estimate, as every sequence opens with a gap. Pass `start`.")
        rows = chain.longest_openings[:, :length]
        if (rows == MISSING).any():
            short = self._index(chain.longest_openings[(rows == MISSING).any(axis=1)])
            raise ValueError(
                f"The data never show how the openings {some_of(short)} go on. Pass `start`, or fit "
                f"only sequences of {self.order} states or more."
            )
        return rows[rng.choice(len(rows), n_paths, p=chain.opening_probabilities(chain.longest_openings))]
