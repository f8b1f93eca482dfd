"""A Langevin sampler on persistent chains, for many parameters. `docs/langevin.md` states the algorithm.

`kernel.step` takes a state to the next. It is given three parts: a gradient estimator (`gradient.py`), a metric
(`metric.py`, estimated by `information.py`) and a move for the prior (`moves.py`). `warmup.py` tunes them by the rules
of `rules.py`, with the constants of `settings.py`, and `sampler.py` puts one chain together.
"""
