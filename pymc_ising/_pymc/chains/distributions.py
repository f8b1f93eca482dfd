"""The two distributions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pymc.distributions.distribution import Discrete, Distribution
from pytensor.tensor.variable import TensorVariable

from ..arguments import Parameter
from .arguments import read_chain, read_emissions, value_dtype
from .building import chain_variable, register_chain
from .variable import ChainSpec


class MarkovChain(Discrete):
    r"""Sequences of the states 0 … K−1 from a Markov chain, in discrete or continuous time.

    .. math:: p(x) = \pi_{x_1} \prod_t A^{(t)}_{x_t x_{t+1}}

    In continuous time, :math:`A^{(t)} = \exp(Q \Delta_t)` for an interval of length :math:`\Delta_t`.

    Steps are on the last axis, and batch axes lead. The log-likelihood has one value per sequence. In `observed`, NaN
    is a gap, which is summed out, and it pads short sequences. A list of sequences of different lengths is padded for
    you. A ``pm.Data`` container takes no NaN, so there a gap is ``np.inf``. A chain that is not observed is sampled by
    :class:`MarkovGibbs`.

    Parameters
    ----------
    name
        The variable's name.
    transition
        The matrix :math:`A` as (..., K, K), with one row for each state that is left. With `time_varying`, it is
        (..., steps − 1, K, K). Any PyMC expression will do. A lookup such as ``P[group]`` makes no copies.
    initial
        The probabilities :math:`\pi` as (..., K). Or ``"stationary"`` for the stationary distribution of the first
        step's matrix, or ``"first"`` to condition on each sequence's first observed state.
    rates
        In place of `transition`, the generator :math:`Q`, in the same shapes. Its diagonal may be left at zero.
    times
        With `rates`, the time of each step, in the shape of the value and in rising order. NaN pads them.
    exact
        With `rates`, the absorbing states whose time of entry is known exactly, such as death.
    time_varying
        Whether the third axis from the end of `transition` or `rates` is the step that is left.
    **kwargs
        ``observed``, ``shape``, ``size``, ``dims`` and ``initval``, as for any PyMC distribution.

    Examples
    --------
    >>> with pm.Model():  # doctest: +SKIP
    ...     P = pm.Dirichlet("P", np.ones((2, 2)))
    ...     MarkovChain("x", P, initial="first", observed=[[0, 0, 1, np.nan, 1], [1, 0]])
    """

    def __new__(
        cls,
        name: str,
        transition: Parameter | None = None,
        *,
        initial: Parameter | str,
        rates: Parameter | None = None,
        times: Parameter | None = None,
        exact: Sequence[int] = (),
        time_varying: bool = False,
        **kwargs: Any,
    ) -> TensorVariable:
        return register_chain(read_chain(transition, initial, rates, times, exact, time_varying), name, **kwargs)

    @classmethod
    def dist(
        cls,
        transition: Parameter | None = None,
        *,
        initial: Parameter | str,
        rates: Parameter | None = None,
        times: Parameter | None = None,
        exact: Sequence[int] = (),
        time_varying: bool = False,
        **kwargs: Any,
    ) -> TensorVariable:
        """The distribution outside a model."""
        return chain_variable(read_chain(transition, initial, rates, times, exact, time_varying), **kwargs)


class HiddenMarkov(Distribution):
    r"""Observations that depend on the hidden states of a :class:`MarkovChain`, which are summed out.

    .. math:: p(y) = \sum_x p(x) \prod_t p(y_t \mid x_t)

    NUTS samples the parameters. Afterwards, :func:`relabel` gives the states one naming, and :func:`hidden_states`
    finds them. The steps are the last axis of a value, but for the axes of a multivariate emission or of several
    responses, which follow them. Gaps and padding are as for `MarkovChain`.

    Parameters
    ----------
    name
        The variable's name.
    transition, rates, times, time_varying
        As for `MarkovChain`.
    initial
        As for `MarkovChain`. ``"first"`` needs a categorical emission, and takes each sequence's first observation for
        its true state.
    emission
        A ``.dist()`` whose last batch axis is the state, as in ``pm.Mixture``. Its other batch axes broadcast against
        the sequences and their steps. Or a list of scalar ones, for several responses that are independent given the
        state. Each response may then have its own gaps.
    exact
        As for `MarkovChain`. Every observation must show whether the chain is in such a state.
    **kwargs
        ``observed``, ``shape``, ``size`` and ``dims``, as for any PyMC distribution.

    Examples
    --------
    >>> with pm.Model():  # doctest: +SKIP
    ...     P = pm.Dirichlet("P", np.ones((2, 2)))
    ...     rate = pm.Gamma("rate", 4, 0.2, shape=2)
    ...     HiddenMarkov("y", P, initial="stationary", emission=pm.Poisson.dist(rate), observed=[13, 14, 8, 26, 32])
    """

    def __new__(
        cls,
        name: str,
        transition: Parameter | None = None,
        *,
        initial: Parameter | str,
        emission: TensorVariable | Sequence[TensorVariable],
        rates: Parameter | None = None,
        times: Parameter | None = None,
        exact: Sequence[int] = (),
        time_varying: bool = False,
        **kwargs: Any,
    ) -> TensorVariable:
        chain = _hide(read_chain(transition, initial, rates, times, exact, time_varying), emission)
        return register_chain(chain, name, **kwargs)

    @classmethod
    def dist(
        cls,
        transition: Parameter | None = None,
        *,
        initial: Parameter | str,
        emission: TensorVariable | Sequence[TensorVariable],
        rates: Parameter | None = None,
        times: Parameter | None = None,
        exact: Sequence[int] = (),
        time_varying: bool = False,
        **kwargs: Any,
    ) -> TensorVariable:
        """The distribution outside a model."""
        chain = _hide(read_chain(transition, initial, rates, times, exact, time_varying), emission)
        return chain_variable(chain, **kwargs)


def _hide(chain: ChainSpec, emission: Any) -> ChainSpec:
    emissions, has_responses = read_emissions(emission, chain.n_states)
    if chain.form.start == "first" and (has_responses or emissions[0].owner.op.name != "categorical"):
        raise ValueError(
            'initial="first" takes the first observation for the true state, which needs a `pm.Categorical` emission. '
            'Give `initial` as probabilities, or as "stationary".'
        )
    return replace(chain, emissions=emissions, has_responses=has_responses, dtype=value_dtype(emissions, None))
