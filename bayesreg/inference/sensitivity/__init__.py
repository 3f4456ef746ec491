"""How much the prior matters, and posteriors as priors."""
