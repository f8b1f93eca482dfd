# %% j03
assert pairs.nlargest(3, "information").query("not touch")[["first", "second"]].values.tolist() == [[8, 18]]

# %% j05
np.testing.assert_allclose(table, 1.2 * pairing - 0.3, atol=0.3)

# %% j07
assert pairs.nlargest(8, "corrected")["touch"].all()

# %% j09
assert np.std(learnt - true) < np.std(profile - true)

# %% j11
assert abs(paired["model"] - paired["data"]) < 0.02 < paired["data"] - paired["independent"]
