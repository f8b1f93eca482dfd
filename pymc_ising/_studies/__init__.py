"""Networks given covariates and earlier waves: from a study's table to regressors, and from a result to predictions.

One mechanism serves all of them. Each row's items get a linear field, its regressors times some slopes. The regressors
are the covariates, the wave before, and the person's usual levels.
"""
