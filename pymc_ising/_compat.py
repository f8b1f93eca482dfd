"""Every difference between PyMC 5 and 6, PyTensor 2 and 3, and ArviZ 0.x and 1.x."""

import re
from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
import xarray as xr
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.tensor import subtensor, type_other

ARVIZ_1 = int(version("arviz").split(".")[0]) >= 1
PYMC_6 = int(version("pymc").split(".")[0]) >= 6

# The kind of object that `pymc.sample` returns.
if ARVIZ_1:
    from xarray import DataTree as InferenceData
else:
    from arviz import InferenceData  # type: ignore[no-redef]

# PyTensor 2 has Ops of their own for indexing by one vector.
INDEXING_OPS = tuple(
    op for name, op in vars(subtensor).items() if isinstance(op, type) and name.rstrip("1").endswith("Subtensor")
)
LOOKUP_OPS = tuple(op for op in INDEXING_OPS if op.__name__.rstrip("1") == "AdvancedSubtensor")
# It also has one that makes the slices of an advanced index.
SLICE_OPS = (type_other.MakeSlice,) if hasattr(type_other, "MakeSlice") else ()


def inference_data(groups: dict[str, xr.Dataset]) -> InferenceData:
    return InferenceData.from_dict(groups) if ARVIZ_1 else InferenceData(**groups)


def result_group(result: object, name: str) -> xr.Dataset | None:
    """A group of what `pymc.sample` returns, or None if it has no such group or is no such result."""
    if isinstance(result, xr.DataTree):
        group = result[name].to_dataset() if name in result.children else None
    else:
        group = None if isinstance(result, xr.Dataset) else getattr(result, name, None)
    if not isinstance(group, xr.Dataset):
        return None
    return _without_step_prefixes(group) if name.endswith("sample_stats") else group


def _without_step_prefixes(stats: xr.Dataset) -> xr.Dataset:
    """A `ZarrTrace` calls a statistic ``sampler_0__name``. Those that several steps share are stacked, as usual."""
    by_name = defaultdict(list)
    for name in sorted(map(str, stats.data_vars)):
        if match := re.fullmatch(r"sampler_\d+__(.+)", name):
            by_name[match[1]].append(name)
    plain = {
        name: stats[own[0]]
        if len(own) == 1
        else stats[own].to_dataarray(f"{name}_dim_0").transpose("chain", "draw", ...)
        for name, own in by_name.items()
    }
    return stats.drop_vars([name for own in by_name.values() for name in own]).assign(plain)


def set_group(result: InferenceData, name: str, group: xr.Dataset) -> None:
    if isinstance(result, xr.DataTree):
        result[name] = group
    elif name in result.groups():
        setattr(result, name, group)
    else:
        result.add_groups({name: group})


def result_groups(result: InferenceData) -> dict[str, xr.Dataset]:
    if isinstance(result, xr.DataTree):
        return {node.path[1:]: node.to_dataset() for node in result.descendants}
    return dict(result.items())


def fold_backend(options: dict[str, Any]) -> None:
    """Turn PyMC 6's `backend`, among the options of `pymc.sample`, into the `compile_kwargs` that it stands for."""
    if resolve := getattr(import_module("pymc.pytensorf"), "resolve_backend_compile_kwargs", None):
        options["compile_kwargs"] = resolve(options.pop("backend", None), options.get("compile_kwargs"))


def forward_nuts_settings(options: dict[str, Any]) -> None:
    """PyMC 5 hands nutpie nothing from `nuts` but `target_accept`. Put the rest where it looks, by nutpie's names."""
    if PYMC_6 or options.get("nuts_sampler") != "nutpie":
        return
    settings = {"maxdepth" if name == "max_treedepth" else name: x for name, x in options.get("nuts", {}).items()}
    settings.pop("target_accept", None)
    options["nuts_sampler_kwargs"] = settings | (options.get("nuts_sampler_kwargs") or {})


def registered_steps() -> list[Any]:
    """The classes that `pymc.sample` chooses among."""
    return import_module("pymc.step_methods" if PYMC_6 else "pymc").STEP_METHODS


def arviz_statistics() -> ModuleType:
    """The module with `rhat`, `ess` and `mcse`. On ArviZ 1 it loads much faster than the whole of ArviZ."""
    return import_module("arviz_stats" if ARVIZ_1 else "arviz")


def estimate(statistic: str, draws: np.ndarray, **options: Any) -> np.ndarray:
    """ArviZ's "ess", "mcse" or "rhat" for each series of `draws`, which is (chain, draw, series)."""
    series = xr.Dataset({"value": (("chain", "draw", "series"), draws)})
    return getattr(arviz_statistics(), statistic)(series, **options)["value"].values


def joined_places(node: Apply) -> list[int]:
    """Where a `Join` has its tensors. In PyTensor 2, its first input is the axis."""
    return [place for place, part in enumerate(node.inputs) if part.ndim]


def minibatch_source(minibatch: Variable) -> Variable:
    """The whole data behind a `pm.Minibatch`. PyMC 5 has already chosen rows in the Op's input."""
    source = minibatch.owner.inputs[minibatch.index]
    is_chosen = source.owner and isinstance(source.owner.op, subtensor.AdvancedSubtensor)
    return source.owner.inputs[0] if is_chosen else source


class PortableOp(Op):
    """Subclasses give `output_shapes(node, input_shapes)`, and `pullback` if they have a gradient."""

    def infer_shape(self, *arguments: Any) -> list:
        # PyTensor 2 passes the graph first, and PyTensor 3 does not.
        return self.output_shapes(*arguments[-2:])

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        raise NotImplementedError(f"{self} has no gradient.")

    def L_op(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        """PyTensor 2's name for `pullback`."""
        return self.pullback(inputs, outputs, cotangents)


class PortableStep:
    """PyMC 5 starts a chain by `set_rng`, and PyMC 6 by `setup_chain`."""

    def set_rng(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        self.set_rng(rng)


def reading_op(increment: Op) -> Op:
    """The Op that reads the elements which this one adds to. In PyTensor 2, advanced indexing has no `idx_list`."""
    reader = subtensor.Subtensor if isinstance(increment, subtensor.IncSubtensor) else subtensor.AdvancedSubtensor
    return reader(increment.idx_list) if "idx_list" in reader.__props__ else reader()


def spell_out(node: Apply) -> list[Variable]:
    """The outputs of an `OpFromGraph`, in the Ops that it stands for."""
    # The function moved between releases of PyTensor 3.
    module = "pytensor.compile.rewriting"
    return import_module(module if find_spec(module) else "pytensor.tensor.rewriting.ofg").inline_ofg_node(node)
