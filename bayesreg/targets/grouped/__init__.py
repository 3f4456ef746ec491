"""The posterior of a model with random effects."""
