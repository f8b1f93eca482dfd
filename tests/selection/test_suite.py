"""The Langevin step with its defaults, on the suite of hard posteriors."""

import pytest

import pymc_ising as pmi
from tests.pymc.posteriors import LIMIT
from tests.selection import suite

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")]
# What the approximation may add to the Monte Carlo error.
ALLOWED = {"shift": (0, 0.1), "width": (1, 0.05), "width_of_sum": (1, 0.1)}


def faults(model, idata):
    return {
        name: found
        for name, found in suite.accuracy(model, idata)._asdict().items()
        if abs(found.value - ALLOWED[name][0]) > ALLOWED[name][1] + LIMIT / 2 * found.error
    }


@pytest.mark.filterwarnings("error::pymc_ising.MixingWarning")
@pytest.mark.usefixtures("default_backend")
@pytest.mark.parametrize("case", suite.CASES)
def test_the_draws_have_the_right_centre_and_width(case):
    model = suite.CASES[case]()
    assert not faults(model, suite.sample(model, 250, tune=500))


def test_too_long_a_step_is_reported_and_fails_the_suite():
    model = suite.CASES["few rows"]()
    with pytest.warns(pmi.MixingWarning, match="few rows and wide priors"):
        idata = suite.sample(model, 250, tune=100, langevin={"step_size": 0.4})
    assert "width_of_sum" in faults(model, idata)
