"""Draws plus a model: prediction, effects, checks, comparison and sensitivity."""
