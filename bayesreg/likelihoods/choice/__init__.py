"""Discrete choices."""
