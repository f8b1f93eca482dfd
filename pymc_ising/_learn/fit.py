"""The two learners."""

from typing import Any

from numpy.typing import ArrayLike

from .._base.checks import RandomSeed, as_generator
from .._base.graph import Graph
from .._models.base import PlainModel
from .result import BoltzmannFit, Callback, train
from .separation import with_default_prior
from .settings import Schedule, choose_settings
from .start import machine_class, read_problem, read_validation
from .training import Training
from .update import first_state


def fit_younes(
    data: ArrayLike,
    *,
    n_hidden: int = 0,
    graph: Graph | None = None,
    n_states: ArrayLike | None = None,
    y: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    encoding: str | None = None,
    biases: bool = True,
    initial: PlainModel | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    k: int = 1,
    chains: int | None = None,
    method: str = "auto",
    learning_rate: float | Schedule | None = None,
    optimizer: str = "rmsprop",
    weight_decay: float | None = None,
    label_weight: float | None = None,
    centred: bool = True,
    average: bool = True,
    validation: ArrayLike | None = None,
    validation_y: ArrayLike | None = None,
    patience: int | None = None,
    callback: Callback | None = None,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> BoltzmannFit:
    r"""Learn a Boltzmann machine by maximum likelihood, with Younes' (1989) algorithm.

    .. math:: \theta \leftarrow \theta + \eta_t \big(\langle \nabla E \rangle_\text{free chains}
              - \langle \nabla E \rangle_\text{data clamped}\big)

    The free chains sample the current model. They persist from one update to the next, and the rate :math:`\eta_t`
    falls. The method is also known as stochastic maximum likelihood, or persistent contrastive divergence (Tieleman
    2008).

    Parameters
    ----------
    data
        One row per observation, with values 0/1, -1/+1, true/false or yes/no. Missing cells are treated as hidden
        units. On a lattice, each observation may have the lattice's shape. Columns of other words, or categoricals,
        bring their own states, and the model is then a `PairwiseModel`.
    n_hidden
        With no `graph`, the size of an RBM's hidden layer. With neither, every pair of columns is coupled.
    graph
        Which units are coupled. If it has more nodes than the data have columns, the last ones are hidden.
    n_states
        The number of states, for all columns or for each. The data then hold the values 0 to K − 1, or letters, and the
        model is a `PairwiseModel`.
    y
        The class of each row, with None or NaN where it is not known. The model is then a `LabelledRBMModel`.
    weights
        How many observations each row counts as. Weights that sum to less than their effective sample size are scaled
        up to it.
    encoding
        The coding of the data and of the model. By default ``"spin"`` for data of ±1, else ``"binary"``.
    biases
        False holds all biases at zero.
    initial
        A model to start from, which sets the kind of machine. With `y`, an `RBMModel` gains class units.
    epochs
        Passes over the rows. By default enough for 4,000 updates, up to 1,000 epochs, and at least 20 unless the data
        set is very large. A run of the default length goes on if it has not converged and more is affordable.
    batch_size
        The number of rows per update. By default a twentieth of all rows, between 10 and 100.
    k
        The number of sweeps of the free chains per update.
    chains
        The number of free chains. By default 512 for a small machine, and down to 100 for a large RBM or 16
        for a large graph; 1,024 with K states. Tempering takes a sixteenth of that, and at least 8.
    method
        How the free chains move: ``"gibbs"``, ``"tempering"``, or for an Ising model ``"cluster"``. ``"auto"``
        starts with Gibbs sweeps. If independent chains show that those mix too slowly, it changes to tempering or to
        more sweeps, where that is affordable.
    learning_rate
        The initial rate, which after t updates is divided by :math:`(1 + t / 1000)^{0.6}`; or a function from t to the
        rate. It applies to the parameters of the binary coding. The default depends on the machine's size.
    optimizer
        ``"rmsprop"``, ``"adam"``, ``"momentum"`` or ``"sgd"``.
    weight_decay
        :math:`\lambda` in a penalty of :math:`\lambda / 2` times the sum of squared weights, subtracted from the mean
        log-likelihood per row. Biases are not penalised, and tables are taken in the zero-sum gauge. By default 0,
        unless the likelihood has no finite maximum. Then the fit has a weak prior, and says so.
    label_weight
        How many times :math:`\log p(y \mid v)` counts beside :math:`\log p(v)`; 1 is the joint likelihood. By
        default the number of rows over the number that have a label.
    centred
        Compute updates as if each unit had its mean subtracted, which learns faster and treats 0 and 1 alike.
    average
        Return an average of the later parameters, in which update t weighs :math:`t^5`, instead of the last ones.
    validation, validation_y
        Other rows, and their classes, to score after each epoch.
    patience
        Stop when the validation score has not risen for this many epochs, and return the best epoch's model.
    callback
        Called with the fit so far after each epoch, for instance to `save` it. Returning True stops training.
    progressbar
        Show progress once the work has lasted a second.
    random_seed
        The same seed gives the same fit.

    Returns
    -------
    BoltzmannFit
        With ``.model`` and ``.history``. After Ctrl-C, the fit so far.

    Warns
    -----
    UserWarning
        If the fit diverged or has not converged, or if with `weight_decay=0` it has no finite maximum.

    Examples
    --------
    >>> rows = [[0, 0], [0, 1], [1, 0], [1, 1], [1, 1], [1, 1]]
    >>> fit = fit_younes(rows, random_seed=0)
    >>> round(float(fit.model.J[0]), 1)  # the log of the odds ratio, 3
    1.1
    """
    return _fit("younes", **locals())


def fit_cd(
    data: ArrayLike,
    *,
    n_hidden: int = 0,
    k: int = 1,
    graph: Graph | None = None,
    n_states: ArrayLike | None = None,
    y: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    encoding: str | None = None,
    biases: bool = True,
    initial: PlainModel | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | Schedule | None = None,
    optimizer: str = "rmsprop",
    weight_decay: float | None = None,
    label_weight: float | None = None,
    centred: bool = True,
    average: bool = True,
    validation: ArrayLike | None = None,
    validation_y: ArrayLike | None = None,
    patience: int | None = None,
    callback: Callback | None = None,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> BoltzmannFit:
    r"""Learn a Boltzmann machine by contrastive divergence, CD-k (Hinton 2002).

    .. math:: \theta \leftarrow \theta + \eta_t \big(\langle \nabla E \rangle_{k \text{ sweeps from the data}}
              - \langle \nabla E \rangle_\text{data clamped}\big)

    The update of `fit_younes`, but the free chains start afresh at each batch's rows. That is biased: it does not
    maximise the likelihood, though it comes closer as `k` grows. It can give good features and a poor density.

    Parameters
    ----------
    data
        One row per observation, with values 0/1, -1/+1, true/false or yes/no. Missing cells are treated as hidden
        units.
    n_hidden
        The size of the RBM's hidden layer; 0 for an Ising model or a `PairwiseModel`.
    k
        The number of sweeps from the data per update.
    graph, n_states, y, weights, encoding, biases, initial, epochs, batch_size, learning_rate, optimizer
        As in `fit_younes`.
    weight_decay, label_weight, centred, average, validation, validation_y, patience, callback, progressbar, random_seed
        As in `fit_younes`.

    Returns
    -------
    BoltzmannFit
        With ``.model`` and ``.history``. After Ctrl-C, the fit so far.
    """
    return _fit("cd", chains=None, method="gibbs", **locals())


def _fit(
    algorithm: str,
    data: ArrayLike,
    y: Any,
    weights: Any,
    n_states: Any,
    n_hidden: int,
    graph: Graph | None,
    encoding: str | None,
    initial: PlainModel | None,
    validation: Any,
    validation_y: Any,
    callback: Callback | None,
    progressbar: bool,
    random_seed: RandomSeed,
    **options: Any,
) -> BoltzmannFit:
    rng = as_generator(random_seed)
    table, model = read_problem(data, y, n_hidden, graph, encoding, initial, n_states, weights, options["biases"], rng)
    if options["label_weight"] is not None and table.y is None:
        raise ValueError("`label_weight` weighs class labels: give them as `y`.")
    if not table.survey.known.any():
        raise ValueError("Every cell of the data is missing: there is nothing to learn from.")
    kind = machine_class(model)
    settings = choose_settings(model, table, *kind.defaults(model._family), {"algorithm": algorithm, **options})
    machine = kind.for_model(model, table.n_columns, settings)
    if options["weight_decay"] != 0:
        machine = with_default_prior(machine, table)
    state = first_state(machine, model, table, rng)
    held_out = read_validation(validation, validation_y, model, state)
    return train(Training(machine, model, state, table, held_out), callback, progressbar)
