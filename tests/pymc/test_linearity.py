"""The matrices that the analyser of linearity finds, against the graph's own values."""

import numpy as np
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
import scipy.sparse
from pytensor.tensor.signal import convolve1d, convolve2d

from pymc_ising._pymc.compiled import plain_function
from pymc_ising._pymc.elements import Evaluation
from pymc_ising._pymc.linearity import LinearForm, jacobian, linear_inputs, varying_with

RNG = np.random.default_rng(0)
A = RNG.normal(size=(4, 5)) * (RNG.random((4, 5)) < 0.6)
SPARSE = pytensor.sparse.as_sparse(scipy.sparse.csr_matrix(A))
X = pt.tensor("x", shape=(4, 5))
W = pt.tensor("w", shape=(4, 5))
POINT = {X: RNG.normal(size=(4, 5)), W: RNG.normal(size=(4, 5))}

LINEAR = {
    "arithmetic": lambda x, w: -(2 * x - x[0] / w + 1) / 3,
    "three factors": lambda x, w: pt.mul(w[0], x, w[:, :1], A),
    "slices": lambda x, w: w[0, 0] * x[:-1, ::-1] + w[0, 1] * x[1:],
    "repeated indices": lambda x, w: x[[0, 0, 3], [1, 1, 2]] + x.ravel()[[4, 4, 0]] + x[A != 0][:3],
    "sums": lambda x, w: (x * w).sum(axis=0) + x.sum() + x.mean(axis=1)[:, None],
    "cumulative": lambda x, w: x.cumsum(axis=1) + x.cumsum().reshape((4, 5)),
    "matrix first": lambda x, w: w.T @ x + (w @ x[0])[0],
    "matrix second": lambda x, w: x @ w.T + x[:, 0] @ w[:, :4] + x[0] @ w[0],
    "batch of matrices": lambda x, w: w.reshape((2, 2, 5)) @ x.T + (x @ w.reshape((2, 5, 2))).mT,
    "two layers": lambda x, w: w @ (w.T @ (w * x)),
    "sparse first": lambda x, w: pytensor.sparse.dot(SPARSE, w[0] * x[0]) + pytensor.sparse.structured_dot(SPARSE, x.T),
    "sparse second": lambda x, w: pytensor.sparse.dot(x.T, SPARSE) + pytensor.sparse.dot(x[:, 0], SPARSE),
    "switch": lambda x, w: pt.switch(w > 0, x, 2 * x[0]) + pt.fill(x, 1.0),
    "joins": lambda x, w: pt.concatenate([x[0], w[0], pt.stack([x[1, 1], w[0, 0]]), pt.diagonal(x)]),
    "repeats": lambda x, w: pt.repeat(x, [1, 0, 2, 1], axis=0) + pt.tile(x[:2], (2, 1)),
    "set": lambda x, w: x[1:3].set(w[0] * x[0])[[0, 3], 0].set(1.0),
    "increment": lambda x, w: x[1:3].inc(x[0])[[0, 0]].inc(x[2:])[[1, 1], [2, 2]].inc(x[3, 3]),
    "valid convolution": lambda x, w: convolve2d(x, w[:2, :3], mode="valid") + convolve2d(w, x[:2, :3], mode="valid"),
    "full convolution": lambda x, w: convolve2d(x, w[:3, :2], mode="full"),
    "convolved rows": lambda x, w: convolve1d(x, w[:, :2], mode="same") + convolve1d(w[0, :3], x, mode="same")[0, 0],
}
NOT_LINEAR = {
    "product": lambda x: x * x[0],
    "divisor": lambda x: 1 / x,
    "rounding": lambda x: x.astype("int64"),
    "condition": lambda x: pt.switch(x, x, 1.0),
    "maximum": lambda x: x.max(axis=0),
    "running product": lambda x: x.cumprod(axis=0),
    "product of elements": lambda x: x.prod(axis=0),
    "own matrix": lambda x: x @ x.T,
    "own kernel": lambda x: convolve2d(x, x[:2, :2]),
}


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize("name", LINEAR)
def test_the_matrix_gives_the_graphs_values(name, is_random):
    output = LINEAR[name](X, W if is_random else pt.as_tensor(A + 0.5))
    assert linear_inputs([output], varying_with([output], [X])) == [X]
    form = LinearForm([output], [X], Evaluation([output], POINT, POINT))
    x, w = RNG.normal(size=(2, 4, 5))
    function = plain_function([X, W], [output, *form.weights])
    values, *weights = function(x, w)
    found = form.matrix @ (form.multipliers(weights) * x.ravel()[form.source])
    np.testing.assert_allclose(found, (values - function(0 * x, w)[0]).ravel(), atol=1e-10)
    assert bool(weights) <= is_random


@pytest.mark.parametrize("name", NOT_LINEAR)
def test_what_only_looks_linear(name):
    inner = NOT_LINEAR[name](X)
    output = 2.0 * inner + 1
    assert X not in linear_inputs([output], varying_with([output], [X]))


def test_several_outputs_of_inputs_inside_the_graph():
    first = pt.exp(X[0])
    second = X[1, :2] * W[0, :2]
    outputs = [A @ first, pt.as_tensor(A[0]), first[:2] - second]
    inputs = linear_inputs(outputs, varying_with(outputs, POINT))
    assert set(inputs) == {first, second}
    expected = np.block([[A, np.zeros((4, 2))], [np.zeros((5, 7))], [np.eye(2, 5), -np.eye(2)]])
    np.testing.assert_array_equal(jacobian(outputs, [first, second], POINT).toarray(), expected)
