"""Bernoulli, binomial and Poisson children whose log odds or log mean is linear in one number a cell."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.basic import BernoulliRV, BinomialRV, PoissonRV

from ..elements import UnknownStructureError, core_op
from .gaussian import GaussianChildren
from .locality import Locality
from .summands import OpenedTerm

_INVERSE_LINKS = {BernoulliRV: ps.Sigmoid, BinomialRV: ps.Sigmoid, PoissonRV: ps.Exp}


class CountChildren(GaussianChildren):
    """The linear predictors stand for the residuals. In place of the precisions come all trials, then all counts."""

    is_poisson: np.ndarray

    def _read_terms(
        self, model: pm.Model, terms: Mapping[Variable, OpenedTerm], locality: Locality
    ) -> tuple[list[Variable], list[Variable], list[Variable]]:
        predictors, trials, counts, is_poisson = [], [], [], []
        for rv, term in terms.items():
            if rv not in model.observed_RVs or type(op := rv.owner.op) not in _INVERSE_LINKS:
                raise UnknownStructureError
            *sizes, mean = op.dist_params(rv.owner)
            predictors.append(_predictor(mean, _INVERSE_LINKS[type(op)], term, locality))
            shape = locality.evaluation.shape(predictors[-1])
            sizes = model.replace_rvs_by_values(sizes)
            if shape != locality.evaluation.shape(term.unchecked) or locality.field in ancestors(sizes):
                raise UnknownStructureError
            trials.append(pt.broadcast_to(sizes[0] if sizes else 1, shape))
            counts.append(pt.broadcast_to(model.rvs_to_values[rv], shape))
            is_poisson.append(np.full(shape, isinstance(op, PoissonRV)).ravel())
        self.is_poisson = np.concatenate(is_poisson)
        # No predictor makes a mean invalid.
        return [], predictors, trials + counts


def _predictor(mean: Variable, inverse_link: type, term: OpenedTerm, locality: Locality) -> Variable:
    """The mean's argument, in the term's own copy of the graph. The density applies that function to nothing else."""
    if mean.owner is None or not isinstance(core_op(mean.owner), inverse_link):
        raise UnknownStructureError
    nodes = [node for node in toposort([term.unchecked]) if isinstance(core_op(node), inverse_link)]
    if not (coupled := [node.inputs[0] for node in nodes if node.inputs[0] in locality.coupled]):
        raise UnknownStructureError
    return coupled[-1]
