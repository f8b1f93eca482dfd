# %% d03
assert all(sp.cancel(slope[term] - average(term, clamped) + average(term, everything)) == 0 for term in terms)

# %% d05
assert wrong < 0 < right
assert covariance != 0
assert covariance.subs(w[2, 3], 1) == 0

# %% d07
np.testing.assert_allclose(formula.ravel(), differences, atol=1e-8)

# %% d09
np.testing.assert_allclose(softmax(of_states @ best) @ of_states, of_data, atol=1e-7)

# %% d11
younes_proper, constant, restarted = late.values()
assert 3 * younes_proper < min(constant, restarted)

# %% d13
assert (np.abs(learnt - best) < 0.5 * standard_errors).all()

# %% d15
assert sizes[-1] < sampling_error / 2
assert fit.log_likelihood(data).mean() > independent + 0.1
