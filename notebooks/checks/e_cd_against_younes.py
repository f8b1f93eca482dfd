# %% e03
assert np.abs(mean_update(best)).max() < 1e-10
np.testing.assert_allclose(mean_update(best, 1, q=p), mean_update(best, q=p), atol=1e-12)
assert table.iloc[0].min() > 1e-4
assert all(table[name].is_monotonic_decreasing for name in table)
assert (table["bias at the maximum"] <= table["its bound"]).all()

# %% e05
assert asymmetry(None) < 1e-8 < 1e-3 < asymmetry(1)

# %% e07
assert gains["Younes"].mean() > 2 * gains["Younes"].sem()
assert gains["CD-10"].mean() > 0

# %% e11
assert kept[1] > 0.6 > 0.2 > kept[1000]

# %% e13
assert misses["CD-1"] > 2 * misses["Younes"]
assert shares["CD-1"].std() > shares["Younes"].std()

# %% e15
assert held_out["errors"].max() < 0.03 * len(labels)
assert held_out["log-likelihood"].idxmax() == "Younes"
