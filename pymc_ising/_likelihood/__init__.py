"""The normalising constant and likelihoods of plain models, exact or annealed."""
