"""The families: for each, the distribution of a response, its likelihood and its default priors."""
