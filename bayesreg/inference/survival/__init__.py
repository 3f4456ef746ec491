"""Survival curves, and the test of proportional hazards."""
