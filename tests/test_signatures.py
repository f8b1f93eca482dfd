"""Released calls stay right. A line of `released_signatures.txt` changes only with an upgrade step in the changelog."""

import inspect
from functools import reduce
from pathlib import Path
from typing import get_type_hints

import pytest

import pymc_ising as pmi

RELEASED = (Path(__file__).parent / "released_signatures.txt").read_text().splitlines()
# The `__all__` of the package, of `plots` and of `estimators` in that release.
RELEASED_NAMES = """
    RBM BoltzmannFit Diagnosis Graph Ising IsingGibbs IsingModel LabelledRBMModel LogLikelihoods LogPartition
    MarkovChainFit MixingWarning Ordinal OrdinalGibbs OrdinalModel PosteriorModeCheck Potts PottsGibbs PottsModel
    RBMGibbs RBMModel TooLargeError centrality check_posterior_mode complete compute_log_likelihood diagnose
    edge_table fit_cd fit_markov_chain fit_younes lattice load log_likelihood log_partition marginals
    markov_chain_model network_model sample save simulate plots.plot_centrality plots.plot_correlations
    plots.plot_couplings plots.plot_edges plots.plot_evidence plots.plot_field plots.plot_filters
    plots.plot_learning plots.plot_means plots.plot_network plots.plot_samples plots.plot_sum_scores
    plots.plot_transitions estimators.RBMClassifier estimators.RBMTransformer
"""
MADE_BY = {
    "BoltzmannFit": pmi.fit_younes,
    "MarkovChainFit": pmi.fit_markov_chain,
    "Diagnosis": pmi.diagnose,
    "LogPartition": pmi.log_partition,
    "PosteriorModeCheck": pmi.check_posterior_mode,
}


def parameters(function):
    return [(one.name, one.kind, one.default) for one in inspect.signature(function).parameters.values()]


def serves(function, released):
    """Whether the released parameters all remain, in their order and places, and any new one is optional."""
    old, new = parameters(eval(f"lambda {released}: None")), parameters(function)
    by_position = [one for one in old if one[1] < inspect.Parameter.VAR_POSITIONAL]
    added = [one for one in new if one not in old]
    return (
        [one for one in new if one in old] == old
        and new[: len(by_position)] == by_position
        and all(default is not inspect.Parameter.empty or kind.name.startswith("VAR") for _, kind, default in added)
    )


@pytest.mark.parametrize("line", RELEASED, ids=lambda line: line.partition("(")[0])
def test_released_signature(line):
    path, is_called, released = line.removesuffix(")").partition("(")
    first, *rest = path.split(".")
    found = get_type_hints(MADE_BY[first])["return"] if first in MADE_BY else getattr(pmi, first)
    if is_called:
        assert serves(reduce(getattr, rest, found), released)
    elif rest:
        assert hasattr(found, rest[0]) or any(rest[0] in inspect.get_annotations(base) for base in found.__mro__)
    else:
        assert first in pmi.__all__


def test_every_released_name_is_pinned_and_still_exported():
    released = set(RELEASED_NAMES.split())
    modules = {"": pmi, "plots.": pmi.plots, "estimators.": pmi.estimators}
    assert released - {line.partition("(")[0] for line in RELEASED} == set()
    assert released - {prefix + name for prefix, module in modules.items() for name in module.__all__} == set()


def test_only_additions_pass():
    assert serves(lambda a, b=1, new=0, *, other=0, c=2: None, "a, b=1, *, c=2")
    for changed in ("a, b=2, *, c=2", "a, *, b=1, c=2", "a, x=0, b=1, *, c=2", "a, b=1", "a, b=1, *, c=2, x"):
        assert not serves(eval(f"lambda {changed}: None"), "a, b=1, *, c=2")
