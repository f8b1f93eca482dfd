"""The numerical search for the mode of a model whose variables are rows of probabilities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
from pytensor.compile.mode import Mode
from scipy.special import softmax

from .._base.checks import some_of
from .._base.progress import ProgressBar

_MAX_STEPS = 200
_FLAT_GRADIENT = 1e-11
# Keeps rounding in the gradient from driving a probability that has all but vanished.
_LEAST_CURVATURE = 1e-13


@dataclass(frozen=True, repr=False, eq=False)
class PosteriorModeCheck:
    """The report of :func:`check_posterior_mode`. It is true if the fit agrees with the mode.

    Attributes
    ----------
    agrees : bool
        The search converged, and ``max_abs_diff`` is within ``tolerance``.
    max_abs_diff : float
        The largest difference between a probability at the mode and in the fit.
    tolerance : float
        The largest difference allowed.
    converged : bool
        The gradient vanished.
    initial : Series
        The mode found, labelled as in the fit.
    transition : DataFrame
        The mode found, NaN in rows that have none.
    n_on_boundary : int
        How many probabilities have a zero count, and so their mode at 0.
    never_left : Index
        The rows with no counts, whose posterior is flat.
    """

    agrees: bool
    max_abs_diff: float
    tolerance: float
    converged: bool
    initial: pd.Series
    transition: pd.DataFrame
    n_on_boundary: int
    never_left: pd.Index

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        lines = [
            f"The posterior mode {'agrees' if self.agrees else 'does NOT agree'} with the fit: the largest "
            f"difference is {self.max_abs_diff:.1e} (tolerance {self.tolerance:g})."
        ]
        if not self.converged:
            lines.append("The search did not converge.")
        if self.n_on_boundary:
            lines.append(f"Probabilities on the boundary, with a zero count: {self.n_on_boundary:,}.")
        if len(self.never_left):
            lines.append(f"Rows never left, which have no mode: {some_of(self.never_left)}.")
        return "\n".join(lines)


def find_mode(model: pm.Model, weights: dict[str, np.ndarray], progressbar: bool) -> tuple[dict[str, np.ndarray], bool]:
    """Damped Newton steps on each row's logits, from equal probabilities; and whether they converged.

    `weights` holds each row's number of observations. It sets the length of a step, but only the model's
    gradient decides where the steps end. A line search, as in `pm.find_MAP`, would compare values of the
    whole log density, in which a row seen once is lost in the rounding of rows seen a million times.
    """
    names = list(weights)
    values = [model.rvs_to_values[model[name]] for name in names]
    # Without the Jacobian, the mode is that of the probabilities and not of their logits.
    gradients = pytensor.grad(model.logp(jacobian=False), values)
    # A few dozen calls on whole arrays would not repay compiling.
    gradients_at = pytensor.function(values, gradients, mode=Mode(linker="py", optimizer="fast_compile"))
    logits = [np.zeros(model[name].type.shape) for name in names]
    largest = np.inf
    with ProgressBar("Finding the mode", None, progressbar) as bar:
        for _ in range(_MAX_STEPS):
            free = [_to_free(rows).astype(value.dtype) for rows, value in zip(logits, values, strict=True)]
            largest = 0.0
            for name, rows, gradient in zip(names, logits, gradients_at(*free), strict=True):
                gradient = _gradient_in_logits(gradient) / np.maximum(weights[name], 1)
                largest = float(np.maximum(largest, np.abs(gradient).max()))
                rows += np.clip(gradient / (softmax(rows, axis=-1) + _LEAST_CURVATURE), -1, 1)
            bar.advance(note=f"gradient {largest:.0e}")
            if not largest >= _FLAT_GRADIENT:
                break
    mode = {name: softmax(rows, axis=-1) for name, rows in zip(names, logits, strict=True)}
    return mode, largest < _FLAT_GRADIENT


def _to_free(logits: np.ndarray) -> np.ndarray:
    """PyMC's coordinates on a simplex: centred logits, less the last."""
    return (logits - logits.mean(axis=-1, keepdims=True))[..., :-1]


def _gradient_in_logits(gradient: np.ndarray) -> np.ndarray:
    """The chain rule through `_to_free`."""
    padded = np.concatenate([gradient, np.zeros_like(gradient[..., :1])], axis=-1)
    return padded - padded.mean(axis=-1, keepdims=True)
