# %% b03
from scipy.special import logsumexp

assert sp.expand(log_odds[0] / 2) == log_odds[1] == b[0] + sum(J[0, j] * x[j] for j in (1, 2, 3))

# %% b05
assert difference == 0

# %% b07
np.testing.assert_allclose(np.exp(pmi.log_likelihood(model, states)), exact)
np.testing.assert_allclose(np.exp(pmi.log_likelihood(binary, (states + 1) // 2)), exact)
np.testing.assert_allclose(binary.J, 4 * couplings)
assert np.isclose(log_z, logsumexp(exponents))
assert np.isclose(log_z, log_z_binary + couplings.sum() - fields.sum())

# %% b09
np.testing.assert_allclose(flows, flows.transpose(0, 2, 1), atol=1e-15)
np.testing.assert_allclose(exact @ sweep, exact)
assert (sweep > 0).all()

# %% b11
np.testing.assert_allclose(update(black), update([0]) @ update([2]) @ update([4]))
assert all((curve[-1] > 0.1) if "wrong" in name else (curve[-1] < 1e-4) for name, curve in distances.items())

# %% b13
assert p_wrong < 0.001 < p_right

# %% b17
away = table[np.abs(table.index - J_c) > 0.03]
assert (np.abs(away["product"] - away["Onsager's product"]) < 4 * away["error"]).all()
np.testing.assert_allclose(table.loc[0.48:, "|m|"], table.loc[0.48:, "Onsager's |m|"], atol=0.003)

# %% b20
assert reports[0.3, "gibbs"].ok
assert not reports[J_c, "gibbs"].ok
assert reports[J_c, "cluster"].ok
