# %% 1930f288
assert 0.65 < narrowing.median() < 0.77

# %% 66487341
assert counts.loc["true edges"].min() >= 12
assert counts.loc["false edges", "pseudo"] > counts.loc["false edges", "full"]

# %% 8bb3a0a8
assert int(axes[0].get_title()[0]) <= 2 < 5 <= int(axes[1].get_title()[0])

# %% ba79e856
assert comparison.index[0] == "network"
assert abs(comparison.loc["independent", "elpd_diff"]) > 4 * comparison.loc["independent", "dse"]
