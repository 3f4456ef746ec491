"""Models: a likelihood for a design, its maximum, its default priors, and whether the posterior exists."""
