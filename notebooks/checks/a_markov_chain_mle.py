# %% a03
from scipy.special import rel_entr

starts, steps = Counter(x[0] for x in toy), Counter(step for x in toy for step in pairwise(x))
by_counts = sum(n * sp.log(pi[j]) for j, n in starts.items()) + sum(n * sp.log(A[s]) for s, n in steps.items())
assert sp.expand_log(sp.log(likelihood)) == by_counts

# %% a05
assert remainder == 0

# %% a07
assert all(sp.simplify(solution[p[k]] - q[k]) == 0 for k in range(3))

# %% a11
starts = Counter(sentence[0] for sentence in sentences)
N1 = np.array([starts[j] for j in states])
assert list(fit.states) == states
np.testing.assert_allclose(fit.initial, N1 / N1.sum())
np.testing.assert_allclose(fit.transition, N / N.sum(axis=1, keepdims=True))

# %% a13
totals, estimate = N.sum(axis=1), fit.transition.to_numpy()
assert np.isclose(peak, -totals @ entr(estimate).sum(axis=1))
assert loss > 0
assert np.isclose(loss, totals @ rel_entr(estimate, add_one).sum(axis=1))

# %% a15
assert np.isneginf(scores).any()

# %% a19
assert mean == [sp.Rational(count + 1, counts.sum() + 3) for count in counts]
np.testing.assert_allclose(mode, counts / counts.sum())

# %% a21
assert report.agrees

# %% a23
errors = (table["sampled mean"] - table["exact mean"]) / diagnosis.summary["mcse_mean"].to_numpy()
assert diagnosis.ok
assert errors.abs().max() < 4

# %% a25
assert orders["log_likelihood"].is_monotonic_increasing
assert (orders["aic"].idxmin(), orders["bic"].idxmin()) == (3, 2)
