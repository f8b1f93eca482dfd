"""The variables that belong to another package's step, such as pymc-bart's.

Such a variable's `logp` may be a placeholder, with its real prior inside that step. So no step of ours may move it.
"""

import pymc as pm
from pytensor.tensor.variable import TensorVariable

from .._compat import registered_steps


def claimed_variables(model: pm.Model) -> dict[TensorVariable, type]:
    """The value variables that `pm.sample` would give to a step that is neither PyMC's nor ours, each with its step.

    PyMC's own assignment needs the model's `logp`, which may be out of reach. So gradients are assumed to exist.
    """
    claimed = {}
    for rv in model.free_RVs:
        has_gradient = rv.dtype.startswith("float")
        best = max(registered_steps(), key=lambda step: step._competence(rv, has_gradient))
        if best.__module__.partition(".")[0] not in ("pymc", "pymc_ising"):
            claimed[model.rvs_to_values[rv]] = best
    return claimed
