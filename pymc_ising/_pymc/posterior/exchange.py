"""The exchange sampler as a PyMC step."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pymc as pm
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import check_count
from ..._mcmc.exchange.sampler import ExchangeSampler
from ..compiled import Point, PointFunction
from ..terms import Term
from .parameter_step import ParameterStep, logp_of, substitute, unknowns_of


class Exchange(ParameterStep):
    name = "exchange"
    stats_dtypes_shapes: ClassVar[dict] = {
        "exchange_accept": (np.float64, []),
        "exchange_sweeps": (np.int64, []),
        "exchange_settled": (bool, []),
        "exchange_drift": (np.float64, []),
    }

    def __init__(
        self,
        vars: Sequence[TensorVariable],
        *,
        model: pm.Model,
        terms: Sequence[Term],
        point: Point,
        compile_kwargs: dict | None = None,
        sweeps: int | None = None,
        steps: int | None = None,
    ) -> None:
        super().__init__(vars)
        self.unknowns = unknowns_of(vars, point)
        self.sweeps = None if sweeps is None else check_count("sweeps", sweeps)
        self.steps = None if steps is None else check_count("steps", steps)
        self.rows = [term.rows for term in terms]
        blocks = [block for term in terms for block in term.blocks]
        vector, outputs = substitute(vars, self.unknowns, [logp_of(vars, model), *blocks])
        self.function = PointFunction(model, [vector], outputs, compile_kwargs)

    def start(self) -> ExchangeSampler:
        return ExchangeSampler(self.function, self.rows, self.unknowns, self.sweeps, self.steps, self.rng)
