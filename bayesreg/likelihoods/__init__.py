"""The likelihoods, each with its default priors."""
