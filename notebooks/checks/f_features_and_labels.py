# %% f05
from scipy.special import softmax

assert sp.simplify(weight(2, h) / weight(0, h) / sp.exp(d[2] - d[0] + (U[2, :] - U[0, :]).dot(h))) == 1
assert sp.expand(summed - sp.exp(a.dot(v) + d[2]) * sp.prod(1 + sp.exp(u) for u in c + W.T * v + U[2, :].T)) == 0

# %% f07
np.testing.assert_allclose(small.class_probabilities(V), softmax(logsumexp(exponents, axis=2), axis=1))
np.testing.assert_allclose(pmi.log_partition(small).value, logsumexp(exponents))
assert as_plain_bits > logsumexp(exponents)

# %% f09
assert accuracy > 0.9

# %% f11
np.testing.assert_allclose(slope(), (small.class_probabilities(V) * by_class).sum(axis=1), atol=1e-7)

# %% f13
assert gains.mean().idxmax() == "RBM, unlabelled beside"
assert all(gains[name].mean() > 2 * gains[name].sem() for name in ("logistic, on features", "RBM, unlabelled beside"))
