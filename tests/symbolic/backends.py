"""A PyTensor mode that applies the usual rewrites and compiles nothing, which keeps most tests quick."""

import pytensor
from pytensor.compile.mode import Mode

NUMPY = Mode("py", "fast_run").excluding("fusion", "inplace", "BlasOpt", "cxx_only")


def function(inputs, outputs, mode=NUMPY):
    return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")


def op_names(compiled):
    return [type(node.op).__name__ for node in compiled.maker.fgraph.toposort()]
