"""Markov chain fitting against deeptime, on one thread: python benchmarks/markov.py"""

import resource
import subprocess
import sys
import time
import warnings

from common import best_seconds, print_table

# isort: split
import numpy as np

import pymc_ising as pmi


def sentences(n_sentences, n_words, rng):
    """Sentences of 5 to 15 words that follow Zipf's law, with every word used. Each is split from text."""
    words = np.array([f"word{rank}" for rank in range(n_words)], dtype=object)
    weights = 1 / np.arange(1, n_words + 1)
    lengths = rng.integers(5, 16, n_sentences)
    ranks = rng.choice(n_words, lengths.sum(), p=weights / weights.sum())
    ranks[rng.choice(len(ranks), n_words, replace=False)] = np.arange(n_words)
    return [" ".join(part).split() for part in np.split(words[ranks], np.cumsum(lengths)[:-1])]


def ours(sequences):
    return pmi.fit_markov_chain(sequences, progressbar=False).transition


def deeptime(trajectories):
    """Its quickest way to the same matrix: the counts, divided by their row sums."""
    from deeptime.markov import TransitionCountEstimator

    counts = TransitionCountEstimator(1, "sliding").fit_fetch(trajectories).count_matrix
    return counts / counts.sum(axis=1, keepdims=True)


def encode(texts):
    """deeptime reads only integer arrays."""
    codes = {}
    return [np.array([codes.setdefault(word, len(codes)) for word in text]) for text in texts], list(codes)


def compare(name, data, peer):
    mine, theirs = (best_seconds(work, 5, time.process_time) for work in (lambda: ours(data), peer))
    return name, f"{1000 * mine:.0f}", f"{1000 * theirs:.0f}", f"{theirs / mine:.1f}×"


def speed():
    rng = np.random.default_rng(0)
    tokens = rng.integers(50, size=10_000_000)
    np.testing.assert_allclose(ours(tokens), deeptime(tokens))
    texts = sentences(100_000, 1000, rng)
    arrays, words = encode(texts)
    np.testing.assert_allclose(ours(texts).loc[words, words], deeptime(arrays))
    rows = [
        compare("10 million integers, 50 states", tokens, lambda: deeptime(tokens)),
        compare("100,000 sentences, 1,000 words", texts, lambda: deeptime(encode(texts)[0])),
        compare("the same, with deeptime's encoding left untimed", texts, lambda: deeptime(arrays)),
    ]
    print_table(["Data", "pymc-ising (CPU ms)", "deeptime (CPU ms)", "Speed-up"], rows)


def memory():
    texts = sentences(200_000, 50_000, np.random.default_rng(0))
    start = time.process_time()
    fit = pmi.fit_markov_chain(texts, progressbar=False)
    _ = fit.counts, fit.transition
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    row = f"200,000 sentences, {len(fit.states):,} words", f"{seconds:.1f}", f"{peak:.0f}"
    print_table(["Fit and both tables", "CPU s", "Peak of the whole process (MB)"], [row])


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The data never leave|`transition` leaves out")
    if sys.argv[1:] == ["memory"]:
        memory()
    else:
        # In a process of its own, and first, so that the peak is this fit's alone.
        subprocess.run([sys.executable, __file__, "memory"], check=True)
        print()
        speed()
