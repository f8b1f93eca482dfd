"""Every rule of `linearity` and `elements`, in every pair of dtypes, against PyTensor's own evaluation."""

import contextlib
import itertools

import numpy as np
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
import scipy.sparse
from pytensor.compile.mode import Mode
from pytensor.compile.ops import deep_copy_op, view_op
from pytensor.tensor.reshape import join_dims, split_dims
from pytensor.tensor.signal import convolve1d, convolve2d

from pymc_ising._pymc.elements import Evaluation
from pymc_ising._pymc.linearity import LinearForm, linear_inputs, varying_with
from pymc_ising._pymc.steps.locality import Locality

DTYPES = ("bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64")
SHAPE = (2, 3)


def sparse(dtype):
    return pytensor.sparse.as_sparse(scipy.sparse.csr_matrix(np.array([[1, 0], [90, 1.5]]).astype(dtype)))


RULES = {
    "reshapes": lambda x, w: split_dims(join_dims(pt.specify_shape(x, SHAPE).T), (2, 3)).reshape((3, 2)),
    "repeats": lambda x, w: pt.repeat(pt.broadcast_to(x[0], SHAPE), [2, 1], axis=0),
    "lookups": lambda x, w: pt.diagonal(pt.split(x[[1, 1, 0]], [1, 2], axis=1)[1]),
    "copies": lambda x, w: pt.tensor_from_scalar(pt.scalar_from_tensor(deep_copy_op(view_op(x.copy()))[1, 1])),
    "join": lambda x, w: pt.concatenate([x, w]),
    "vector": lambda x, w: pt.stack([x[0, 0], w[0, 0], x[1, 1]]),
    "set into": lambda x, w: w[0].set(x[1]),
    "set over": lambda x, w: x[0].set(w[1]),
    "set at indices": lambda x, w: w[[1, 0], [2, 0]].set(x[0, :2]),
    "set rows": lambda x, w: w[[1, 1]].set(x),
    "add into": lambda x, w: w[:, 1:].inc(x[:, :1]),
    "add over": lambda x, w: x[0].inc(w[1]),
    "add rows": lambda x, w: w[[1, 1]].inc(x),
    "add at indices": lambda x, w: w[[1, 1], [2, 2]].inc(x[0, :2]),
    "add at a mask": lambda x, w: w[np.eye(2, 3, dtype=bool)].inc(x[0, :2]),
    "fill": lambda x, w: pt.fill(w, x[0]),
    "fill over": lambda x, w: pt.fill(x, w[0]),
    "switch": lambda x, w: pt.switch(w[::-1] > 0, x, w),
    "cast": lambda x, w: x.astype(w.dtype),
    "add": lambda x, w: pt.add(x, x[0], w),
    "subtract": lambda x, w: w - x,
    "negate": lambda x, w: -x,
    "multiply": lambda x, w: pt.mul(w[0], x, w),
    "divide": lambda x, w: x / pt.switch(pt.eq(w, 0), pt.ones_like(w), w),
    "sum": lambda x, w: x.sum(axis=1, dtype=w.dtype),
    "accumulator": lambda x, w: x.sum(dtype="float64", acc_dtype=w.dtype),
    "running sum": lambda x, w: x.cumsum(axis=1),
    "matrix first": lambda x, w: pt.dot(w.T, x),
    "matrices second": lambda x, w: x[None] @ w.T[None],
    "sparse": lambda x, w: pytensor.sparse.dot(sparse(w.dtype), x),
    "structured": lambda x, w: pytensor.sparse.structured_dot(sparse(w.dtype), x),
    "convolution": lambda x, w: convolve1d(x, w[:, :2]),
    "convolution in two": lambda x, w: convolve2d(w, x[:, :2]),
}


def values(dtype, rng):
    """Large enough to overflow 8 bits, and with fractions to lose. Sums and products are exact in float32."""
    numbers = rng.integers(0 if dtype == "uint8" else -100, 101, SHAPE) + rng.integers(1, 4, SHAPE) / 4
    return numbers > 0 if dtype == "bool" else numbers.astype(dtype)


def built(rule, dtypes, rng):
    """None for what PyTensor itself refuses."""
    x, w = (pt.tensor(dtype=dtype, shape=SHAPE) for dtype in dtypes)
    point = {x: values(x.dtype, rng), w: values(w.dtype, rng)}
    try:
        output = rule(x, w)
        function = pytensor.function(
            [x, w], pytensor.Out(output, borrow=True), Mode("py", None), on_unused_input="ignore"
        )
        function(*point.values())
    except (TypeError, ValueError, NotImplementedError, OverflowError):
        return None
    return x, w, output, point, lambda *inputs: np.array(function(*inputs), float).ravel()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", RULES)
def test_what_is_claimed_holds_in_every_dtype(name):
    rng = np.random.default_rng(0)
    linear = set()
    for dtypes in itertools.product(DTYPES, repeat=2):
        if not (case := built(RULES[name], dtypes, rng)):
            continue
        x, w, output, point, function = case
        evaluation = Evaluation([output], point, point if rng.random() < 0.5 else [x])
        weight = values(w.dtype, rng) if w in evaluation.moving else point[w]
        inputs = [values(x.dtype, rng) for _ in range(4)]

        [pattern] = Locality(evaluation, x, SHAPE).patterns([output])
        for cell, is_cell in enumerate(np.eye(6, dtype=bool).reshape(6, *SHAPE)):
            # PyTensor 2 raises on some overflows, where 3 wraps round.
            with contextlib.suppress(OverflowError):
                changes = function(np.where(is_cell, *inputs[:2]), weight) != function(inputs[1], weight)
                assert (changes <= pattern.toarray()[:, cell]).all(), dtypes

        if linear_inputs([output], varying_with([output], [x])) == [x]:
            linear.add(dtypes)
            form = LinearForm([output], [x], evaluation)
            weights = [each.eval({w: weight}, mode=Mode("py", None)) for each in form.weights]
            matrix = form.matrix * form.multipliers(weights)
            for own in inputs:
                found = function(np.zeros_like(own), weight)
                found += matrix @ own.ravel()[form.source]
                np.testing.assert_allclose(found, function(own, weight), rtol=1e-6, err_msg=str(dtypes))
    assert {("float64", "float64"), ("int64", "int64")} <= linear
