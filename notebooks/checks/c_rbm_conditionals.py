# %% c03
assert all(
    sp.expand(
        sp.numer(
            sp.together(
                weight(v, state) / sum(weight(v, other) for other in product([low, 1], repeat=2))
                - sp.prod(conditional(j, low) if state[j] == 1 else 1 - conditional(j, low) for j in range(2))
            )
        )
    )
    == 0
    for low in LOW.values()
    for state in product([low, 1], repeat=2)
)

# %% c05
assert G.has(*h)
assert not G.has(v[0])

# %% c07
np.testing.assert_allclose(model.hidden_probabilities(V), softmax(exponents, axis=1) @ (H == 1))
np.testing.assert_allclose(model.visible_probabilities(H), softmax(exponents, axis=0).T @ (V == 1))
np.testing.assert_allclose(model.free_energy(V), -logsumexp(exponents, axis=1))
np.testing.assert_allclose([over_hidden, pmi.log_partition(model).value], logsumexp(exponents))

# %% c09
np.testing.assert_allclose(recoded.W, 4 * weights)
np.testing.assert_allclose(recoded.b_visible, 2 * b_visible - 2 * weights.sum(axis=1))
np.testing.assert_allclose(recoded.b_hidden, 2 * b_hidden - 2 * weights.sum(axis=0))
np.testing.assert_allclose(softmax(enumerate_rbm(recoded)[2]), softmax(enumerate_rbm(spin)[2]))

# %% c11
assert error_of_blocks(restricted) < 1e-10 < 0.01 < error_of_blocks(unrestricted)

# %% c13
assert p_value > 0.001

# %% c15
np.testing.assert_allclose(
    update(restricted, hidden) @ update(restricted, visible),
    np.linalg.multi_dot([update(restricted, [unit]) for unit in (*hidden, *visible)]),
)
assert (ratio > 1).all()
assert times["two blocks"].is_monotonic_increasing

# %% c19
np.testing.assert_allclose(p_v @ expected, mean)
np.testing.assert_allclose(variances["of a draw"] - variances["of its expectation"], p_v @ (expected * (1 - expected)))
