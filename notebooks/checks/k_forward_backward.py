# %% k03
assert (guessed.diagonal() < seen.diagonal() - 0.1).all()

# %% k05
np.testing.assert_allclose(forward(A, evidence[:10])[1], np.log(by_path.sum()))

# %% k07
np.testing.assert_allclose(value, log_likelihood)
np.testing.assert_allclose(A * gradient, counts)

# %% k09
assert (np.diff(history) > -1e-9).all()
np.testing.assert_allclose(estimate, seen, atol=0.05)

# %% k11
assert right["the likeliest path"] > right["each alone"] + 0.05
in_order = summary.sort_index()
assert (abs(in_order["mean"] - [*estimate.ravel(), *centres]) < in_order["sd"]).all()
