"""What the steps for our own distributions share."""

from typing import Any, ClassVar

import pymc as pm
from pymc.step_methods.compound import BlockedStep
from pymc.util import get_random_generator, get_value_vars_from_user_vars

from ..._compat import PortableStep


class SingleVariableStep(PortableStep, BlockedStep):
    """One instance serves one variable: given several, PyMC makes a compound step of them."""

    _family_name: ClassVar[str]
    stats_dtypes_shapes: dict[str, tuple[type, list]]

    def __new__(cls, vars: Any = None, **kwargs: Any) -> Any:
        model = pm.modelcontext(kwargs.get("model"))
        return super().__new__(cls, cls._or_all_served(vars, model), **{**kwargs, "blocked": False})

    @classmethod
    def _or_all_served(cls, vars: Any, model: pm.Model) -> Any:
        return [variable for variable in model.free_RVs if cls.competence(variable, False)] if vars is None else vars

    def _set_up(
        self, vars: Any, model: pm.Model | None, compile_kwargs: dict | None, rng: Any, statistics: dict[str, type]
    ) -> None:
        self._model = model = pm.modelcontext(model)
        self.vars = [self._value] = get_value_vars_from_user_vars(self._or_all_served(vars, model), model)
        variable = model.values_to_rvs[self._value]
        if not self.competence(variable, False):
            raise ValueError(
                f"{type(self).__name__} serves `pymc_ising.{self._family_name}` variables, "
                f"and {variable.name!r} is not one."
            )
        self._compile_kwargs = compile_kwargs or {}
        # Names carry the variable's, or PyMC would stack them with NUTS's `energy` and with another variable's.
        self.stats_dtypes = [{f"{variable.name}_{name}": dtype for name, dtype in statistics.items()}]
        self.stats_dtypes_shapes = {name: (dtype, []) for name, dtype in self.stats_dtypes[0].items()}
        self.tune = True
        self.set_rng(rng)

    def set_rng(self, rng: Any) -> None:
        self.rng = get_random_generator(rng, copy=False)

    def reset_tuning(self) -> None:
        self.tune = True
