# %% g03
assert sp.simplify(ell - (mu_high - mu_low) * (y - (mu_high + mu_low) / 2) / s**2) == 0

# %% g05
np.testing.assert_allclose(pmi.marginals(pmi.IsingModel(0.4, small / 1.5**2, graph=graph)).ravel(), listed)
assert (np.abs(sampled - listed) < 4 * error).all()

# %% g07
assert wrong < wrong_by_threshold / 2

# %% g11
found = report.summary.loc[["mu[sea]", "mu[land]", "sigma"]]
assert (np.abs(found["mean"] - [-1, 1, 0.9]) < 3 * found["sd"]).all()
assert report.ok

# %% g13
assert not report.ok
assert report.summary.loc["x_energy", "r_hat"] < 1.05 < report.summary.loc["x_magnetization", "r_hat"]

# %% g15
assert (ess[still] == 4000).all()
assert np.nanmax(rhat) < 1.01

# %% g17
assert (cured["sample_stats"]["x_method"] == 1).all()  # 0 is Gibbs, and 1 is cluster moves.
assert report.ok
assert abs(estimates["auto"] - exact.mean()) < 4 * report.summary.loc["x_magnetization", "mcse_mean"] / 2
