"""The private copy of a model in which steps, not `logp`, account for some of our terms."""

from collections.abc import Mapping, Sequence

import pymc as pm
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Variable, clone_get_equiv
from pytensor.graph.traversal import graph_inputs

from .terms import Term


def delegated_copy(model: pm.Model, terms: Sequence[Term]) -> pm.Model:
    """A model whose `logp` leaves these terms out. It is wrong for anything but our steps, so it never leaves them.

    It shares the original's value variables and data, so steps built on the original work on it, and it keeps
    the initial values. PyMC's `clone_model` does neither.
    """
    initvals = model.rvs_to_initial_values
    outputs = [*model.named_vars.values(), *(v for v in initvals.values() if isinstance(v, Variable))]
    clone = clone_get_equiv(list(graph_inputs(outputs)), outputs, copy_inputs=False, copy_orphans=False)
    for term in terms:
        # The node is a fresh clone, and the new Op has the same inputs and outputs.
        clone[term.field.whole].owner.op = term.field.op.with_role("delegated")
    return rebuilt(model, clone, model.rvs_to_values, model.rvs_to_transforms)


def rebuilt(
    model: pm.Model,
    clone: Mapping[Variable, Variable],
    values: Mapping[Variable, Variable],
    transforms: Mapping[Variable, Transform | None],
) -> pm.Model:
    """The model in which each variable's clone stands for it. All three mappings are by the original's variables."""
    copy = pm.Model(check_bounds=model.check_bounds, model=None)
    for name, length in model.dim_lengths.items():
        copy.add_coord(name, model.coords[name], length=length)
    for rv in model.basic_RVs:
        copy.create_value_var(clone[rv], transform=transforms[rv], default_transform=None, value_var=values[rv])
    for kind in ("free_RVs", "observed_RVs", "potentials", "deterministics", "data_vars"):
        getattr(copy, kind).extend(clone[variable] for variable in getattr(model, kind))
    for name, variable in model.named_vars.items():
        copy.add_named_variable(clone[variable], model.named_vars_to_dims.get(name))
    for rv, initval in model.rvs_to_initial_values.items():
        copy.set_initval(clone[rv], clone[initval] if isinstance(initval, Variable) else initval)
    return copy
