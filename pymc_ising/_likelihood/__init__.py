"""Layer 3: log Z and normalised likelihoods of plain models, exact or annealed."""
